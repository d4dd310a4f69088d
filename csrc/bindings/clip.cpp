#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <list>

#include "bindings/pixels.h"
#include "bindings/python_source.h"
#include "clip/queue.h"
#include "clip/recent.h"
#include "clip/sound_job.h"

namespace clipfeed {
namespace {

using namespace clip;
using namespace py::literals;

// Keeps alive what the job points to.
struct HeldJob : Job {
  using Job::Job;
  std::list<HeldClip> clips;
};

// From a clipfeed.records.record.Record.
Record to_record(const py::handle& record) {
  const py::object blob = record.attr("blob");
  const auto number = [&](const char* name) { return blob.attr(name).cast<uint64_t>(); };
  const py::bytes packets = blob.attr("packets");
  return {number("file_size"),
          number("offset"),
          number("size"),
          number("header_offset"),
          number("header_size"),
          static_cast<uint32_t>(number("digest")),
          static_cast<uint32_t>(record.attr("num_frames").cast<uint64_t>()),
          static_cast<int>(record.attr("width").cast<uint64_t>()),
          static_cast<int>(record.attr("height").cast<uint64_t>()),
          Bytes(view_of(packets).begin(), view_of(packets).end()),
          static_cast<uint64_t>(blob.attr("signature").cast<int64_t>())};
}

void register_decoders(py::module_& m) {
  m.def("obstacle_to_decord", &obstacle_to_decord, "track"_a, "slice"_a);
  m.def(
      "suits_decord",
      [](const media::Track& track, const media::Slice* slice) {
        return slice ? suits_decord(track, *slice) : suits_decord(track);
      },
      "track"_a, "slice"_a = nullptr);
  py::native_enum<Verdict::Kind>(m, "Kind", "enum.Enum")
      .value("decoded", Verdict::Kind::decoded)
      .value("bad_file", Verdict::Kind::bad_file)
      .value("no_memory", Verdict::Kind::no_memory)
      .value("not_decord", Verdict::Kind::not_decord)
      .value("cancelled", Verdict::Kind::cancelled)
      .finalize();
  py::class_<Verdict>(m, "Verdict")
      .def_readonly("kind", &Verdict::kind)
      .def_readonly("reason", &Verdict::reason)
      .def_readonly("by_decord", &Verdict::by_decord)
      .def_readonly("by_libav", &Verdict::by_libav);
  py::class_<Decoders>(m, "Decoders")
      .def(py::init<const libav::Library*, const decord::Library*, bool, bool, libav::Look>(),
           "libav"_a.none(false), "decord"_a, "only_decord"_a, "strict"_a, "look"_a, py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>())
      .def(
          "decode",
          [](const Decoders& self, const media::Track& track, media::PacketReader& reader,
             const py::object& source, const std::vector<uint32_t>& frames,
             const std::vector<HeldWriter*>& held) {
            PythonSource file(source);
            const Writers writers = writers_of(held);
            WithoutGil released;
            return self.decode({track, reader, file}, media::plan_slices(track, reader, frames, self.strict),
                               writers);
          },
          "track"_a, "reader"_a, "source"_a, "frames"_a, "writers"_a);
}

void register_samples(py::module_& m) {
  m.attr("DIGESTED_BYTES") = digested_bytes;
  m.def(
      "digest",
      [](const py::object& source, uint64_t offset, uint64_t size) {
        PythonSource bytes(source);
        return digest(bytes, offset, size);
      },
      "source"_a, "offset"_a, "size"_a);
  m.def(
      "open_track",
      [](const py::object& source, const py::handle& record) {
        PythonSource bytes(source);
        return open_track(bytes, to_record(record), source.attr("remote").cast<bool>());
      },
      "source"_a, "record"_a);
  m.def(
      "knows_track", [](const py::handle& record) { return recent_track(to_record(record)) != nullptr; },
      "record"_a);
  m.def(
      "find_parameter_sets",
      [](const py::object& source, media::Track& track) {
        PythonSource bytes(source);
        return find_parameter_sets(bytes, track);
      },
      "source"_a, "track"_a);
  m.def(
      "find_sufficient_header",
      [](const py::object& source, const media::Track& track) {
        PythonSource bytes(source);
        return find_sufficient_header(bytes, track);
      },
      "source"_a, "track"_a);
}

void register_alignment(py::module_& m) {
  using Times = py::array_t<double, py::array::c_style | py::array::forcecast>;
  using Numbers = py::array_t<uint32_t, py::array::c_style | py::array::forcecast>;
  const auto span_of = [](const auto& array) {
    return std::span(array.data(), static_cast<size_t>(array.size()));
  };
  py::class_<Moments>(m, "Moments")
      .def_property_readonly("numbers",
                             [](const Moments& self) {
                               return py::array_t<int64_t>(std::ssize(self.numbers), self.numbers.data());
                             })
      .def_property_readonly("is_pad", [](const Moments& self) {
        py::array_t<bool> flags(std::ssize(self.is_pad));
        std::ranges::copy(self.is_pad, flags.mutable_data());
        return flags;
      });
  py::class_<Alignment>(m, "Alignment")
      .def(py::init<std::vector<double>, double, bool, std::optional<int64_t>, std::optional<double>, double,
                    int64_t>(),
           "offsets"_a, "steady_fps"_a, "by_number"_a, "first"_a, "start"_a, "rate"_a, "rows"_a)
      .def(
          "moments",
          [=](const Alignment& self, const Times& times,
              const std::tuple<double, double, bool, double>& extent, const Numbers& frames) {
            const auto [start, end, in_frames, until] = extent;
            return self.moments(span_of(times), {start, end, in_frames, until}, span_of(frames));
          },
          "times"_a, "extent"_a, "frames"_a)
      .def(
          "frames",
          [=](const Alignment& self, const Moments& moments, const Times& own_times) {
            return self.frames(moments, span_of(own_times));
          },
          "moments"_a, "own_times"_a);
}

void register_jobs(py::module_& m) {
  py::class_<StreamJob>(m, "StreamJob")
      .def(
          "fetch",
          [](StreamJob& self, const py::object& source) {
            if (!source.is_none()) self.remote = std::make_shared<PythonSource>(source);
            WithoutGil released;
            try {
              self.prepare();
            } catch (const std::exception&) {
              if (self.remote) throw;  // Python meets a local file's fault again, and words it
            }
          },
          "source"_a)
      .def(
          "run", [](StreamJob& self) { return self.run(); }, without_gil())
      .def_readonly("succeeded", &StreamJob::succeeded);
  using Track = std::tuple<std::string, media::SoundIndex, double>;
  py::class_<SoundJob, StreamJob>(m, "SoundJob")
      .def(py::init([](const libav::Library& av, const std::filesystem::path& path, const py::object& record,
                       const std::optional<Track>& track, bool shares_file, int channels, int rate,
                       size_t samples) {
             if (channels < 1 || channels > 8 || rate < 1000) throw py::value_error("no such sound");
             std::optional<SoundTrack> found;
             if (track) found = {&av, std::get<0>(*track), std::get<1>(*track), std::get<2>(*track)};
             auto job =
                 std::make_unique<SoundJob>(std::move(found), to_record(record), channels, rate, samples);
             job->path = path;
             job->shares_file = shares_file;
             return job;
           }),
           "library"_a, "path"_a, "record"_a, "track"_a, "shares_file"_a, "channels"_a, "rate"_a, "samples"_a,
           py::keep_alive<1, 2>())
      .def(
          "sound",
          [](const SoundJob& self, size_t window) {
            py::array_t<float> sound({static_cast<size_t>(self.channels), self.samples});
            std::ranges::copy(self.sounds.at(window), sound.mutable_data());
            return sound;
          },
          "window"_a);
}

void register_job(py::module_& m) {
  using Frames = std::variant<plan::WindowRule, std::vector<uint32_t>>;
  py::class_<HeldJob, StreamJob>(m, "Job")
      .def(py::init([](const Decoders& decoders, const std::filesystem::path& path, const py::object& record,
                       const std::vector<std::pair<Frames, pixels::Framing>>& asked) {
             std::vector<Window> windows;
             for (const auto& [frames, framing] : asked) {
               Window& window = windows.emplace_back();
               window.framing = framing;
               if (frames.index() == 0) window.rule = std::get<0>(frames);
               if (frames.index() == 1) window.frames = std::get<1>(frames);
               window.follows = !window.rule && window.frames.empty();
             }
             const auto known = record.is_none() ? std::nullopt : std::optional(to_record(record));
             auto job = std::make_unique<HeldJob>(decoders, known, std::move(windows));
             job->path = path;
             return job;
           }),
           "decoders"_a, "path"_a, "record"_a, "windows"_a, py::keep_alive<1, 2>())
      .def(
          "use_rendition",
          [](HeldJob& self, const std::filesystem::path& folder, const rendition::Recipe& recipe,
             double aspect, const std::string& own_timeline, uint64_t stamp,
             const std::string& shared_timeline, bool required) {
            self.stored = {folder, recipe, aspect, own_timeline, stamp, shared_timeline, required};
          },
          "folder"_a, "recipe"_a, "aspect"_a, "own_timeline"_a, "stamp"_a, "shared_timeline"_a, "required"_a)
      .def(
          "attach", [](HeldJob& self, StreamJob& other) { self.attached.push_back(&other); }, "other"_a,
          py::keep_alive<1, 2>())
      .def(
          "write_to",
          [](HeldJob& self, const std::vector<py::buffer>& clips, const Levels& levels) {
            if (clips.size() != self.windows.size()) throw py::value_error("each window needs a clip");
            for (size_t i = 0; i < clips.size(); ++i)
              self.windows[i].clip = self.clips.emplace_back(clips[i], levels).clip();
          },
          "clips"_a, "levels"_a)
      .def(
          "frames", [](const HeldJob& self, size_t window) { return self.windows.at(window).frames; },
          "window"_a)
      .def(
          "times", [](const HeldJob& self, size_t window) { return self.windows.at(window).times; },
          "window"_a)
      .def_property_readonly("all_times",
                             [](const HeldJob& self) {
                               using Shared = decltype(self.times);
                               if (!self.times) throw py::value_error("it has chosen no frames");
                               const py::capsule owner(new Shared(self.times),
                                                       [](void* held) { delete static_cast<Shared*>(held); });
                               return py::array_t<double>(std::ssize(*self.times), self.times->data(), owner);
                             })
      .def_readwrite("alignment", &Job::alignment)
      .def_readwrite("shares_decoder", &Job::shares_decoder)
      .def_readwrite("has_srgb_profile", &Job::has_srgb_profile)
      .def_readonly("verdict", &Job::verdict)
      .def_readonly("seconds_reading", &Job::seconds_reading)
      .def_readonly("seconds_decoding", &Job::seconds_decoding);
}

void register_queue(py::module_& m) {
  py::class_<Event>(m, "Event")
      .def(py::init<>())
      .def("set", &Event::set)
      .def(
          "wait",
          [](Event& self, double seconds) {
            if (self.wait(0)) return true;  // giving up the GIL for nothing could cost milliseconds
            if (seconds <= 0) return false;
            WithoutGil released;
            return self.wait(seconds);
          },
          "seconds"_a);
  py::class_<Queue>(m, "Queue")
      .def(py::init<>())
      .def(
          "push",
          [](Queue& self, uint64_t ticket, HeldJob* job, Event* done, uint64_t memory) {
            self.push(ticket, {job, done, memory});
          },
          "ticket"_a, "job"_a, "done"_a, "memory"_a)
      .def("serve", &Queue::serve, without_gil())
      .def("release", &Queue::release, "memory"_a)
      .def("limit", &Queue::limit, "memory"_a)
      .def("close", &Queue::close);
}

}  // namespace

void register_clip(py::module_ m) {
  register_decoders(m);
  register_samples(m);
  register_alignment(m);
  register_jobs(m);
  register_job(m);
  register_queue(m);
}

}  // namespace clipfeed
