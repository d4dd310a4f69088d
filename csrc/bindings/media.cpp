#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "bindings/python_source.h"
#include "media/demuxed.h"
#include "media/ending.h"
#include "media/limits.h"
#include "media/references.h"
#include "media/table.h"
#include "mp4/reader.h"
#include "mp4/writer.h"

namespace clipfeed {
namespace {

using namespace media;
using namespace py::literals;

// Packets at their offsets in a Python source.
class SourceReader final : public PacketReader {
 public:
  SourceReader(const Track& track, const py::object& source)
      : source_(source), ranges_(track, source_, source.attr("remote").cast<bool>()) {}
  void expect(uint32_t last) override { ranges_.expect(last); }
  ByteView read(uint32_t packet) override { return ranges_.read(packet); }
  ByteView read_head(uint32_t packet) override { return ranges_.read_head(packet); }

 private:
  PythonSource source_;
  RangeReader ranges_;
};

// Packets from a Python function.
class FunctionReader final : public PacketReader {
 public:
  explicit FunctionReader(py::function fetch) : fetch_(std::move(fetch)) {}
  ByteView read(uint32_t packet) override {
    WithGil held;
    latest_ = call_python(fetch_, packet);
    return view_of(latest_);
  }

 private:
  py::function fetch_;
  py::bytes latest_;
};

void register_coding(py::module_& m) {
  py::class_<Colour>(m, "Colour")
      .def(py::init<int, int, int, bool>(), "primaries"_a, "transfer"_a, "matrix"_a, "full_range"_a)
      .def_readonly("primaries", &Colour::primaries)
      .def_readonly("transfer", &Colour::transfer)
      .def_readonly("matrix", &Colour::matrix)
      .def_readonly("full_range", &Colour::full_range);
  py::class_<Coding>(m, "Coding")
      .def(py::init([](const std::string& codec, const std::string& tag, const py::bytes& extradata,
                       int width, int height, const Colour& colour) {
             Coding coding;
             coding.codec = codec;
             coding.tag = tag;
             coding.extradata.assign(view_of(extradata).begin(), view_of(extradata).end());
             coding.width = width;
             coding.height = height;
             coding.colour = colour;
             coding.read_extradata();
             return coding;
           }),
           "codec"_a, "tag"_a, "extradata"_a, "width"_a, "height"_a, "colour"_a)
      .def_readonly("codec", &Coding::codec)
      .def_readonly("tag", &Coding::tag)
      .def_property_readonly("extradata", [](const Coding& coding) { return to_python(coding.extradata); })
      .def_readonly("width", &Coding::width)
      .def_readonly("height", &Coding::height)
      .def_readonly("chroma_format", &Coding::chroma_format)
      .def_readonly("bit_depth", &Coding::bit_depth)
      .def_readonly("cropped_left", &Coding::cropped_left)
      .def_readonly("interlaced", &Coding::interlaced)
      .def_readonly("pixel_aspect", &Coding::pixel_aspect)
      .def_readonly("colour", &Coding::colour)
      .def_readonly("nal_length_size", &Coding::nal_length_size);
  m.def("check_frame_size", &check_frame_size, "width"_a, "height"_a);
  m.attr("MAX_FRAME_PIXELS") = max_frame_pixels;
  m.attr("MAX_FRAMES") = max_frames;
}

void register_readers(py::module_& m) {
  py::class_<PacketReader>(m, "PacketReader")
      .def("expect", &PacketReader::expect, "last"_a)
      .def(
          "read", [](PacketReader& reader, uint32_t packet) { return to_python(reader.read(packet)); },
          "packet"_a);
  py::class_<SourceReader, PacketReader>(m, "SourceReader")
      .def(py::init<const Track&, const py::object&>(), "track"_a, "source"_a, py::keep_alive<1, 2>());
  py::class_<FunctionReader, PacketReader>(m, "FunctionReader").def(py::init<py::function>(), "fetch"_a);
}

void register_sound_index(py::module_& m) {
  py::class_<SoundIndex>(m, "SoundIndex")
      .def(py::init<uint64_t, uint64_t, int64_t, uint64_t, double, std::vector<SoundIndex::Mark>, int,
                    uint64_t, uint64_t, double, int, bool>(),
           "header_offset"_a, "header_size"_a, "last"_a, "end"_a, "byte_rate"_a, "marks"_a, "stream"_a = -1,
           "start"_a = 0, "stop"_a = UINT64_MAX, "counted_tick"_a = 0.0, "channels"_a = 0,
           "is_first"_a = true)
      .def_readonly("header_offset", &SoundIndex::header_offset)
      .def_readonly("header_size", &SoundIndex::header_size)
      .def_readonly("last", &SoundIndex::last)
      .def_readonly("end", &SoundIndex::end)
      .def_readonly("byte_rate", &SoundIndex::byte_rate)
      .def_readonly("marks", &SoundIndex::marks)
      .def_readonly("stream", &SoundIndex::stream)
      .def_readonly("counted_tick", &SoundIndex::counted_tick)
      .def_readonly("channels", &SoundIndex::channels)
      .def_readonly("is_first", &SoundIndex::is_first);
}

void register_track(py::class_<Track>& track) {
  track
      .def(py::init([](const Coding& coding, double tick) {
             Track made;
             made.coding = coding;
             made.tick = tick;
             return made;
           }),
           "coding"_a, "tick"_a)
      .def(
          "add_packet",
          [](Track& self, const py::bytes& data, int64_t pts, bool key, bool hidden) {
            return add_packet(self, view_of(data), pts, key, hidden);
          },
          "data"_a, "pts"_a, "key"_a, "hidden"_a)
      .def(
          "number_frames",
          [](Track& self, PacketReader& reader, int64_t last_duration) {
            self.last_duration = std::clamp<int64_t>(last_duration, 0, max_timestamp);
            return number_frames(self, reader);
          },
          "reader"_a, "last_duration"_a, without_gil())
      .def(
          "locate",
          [](Track& self, const std::vector<uint64_t>& offsets) {
            if (offsets.size() != self.packets.size()) throw py::value_error("each packet needs an offset");
            for (size_t i = 0; i < offsets.size(); ++i) self.packets[i].offset = offsets[i];
          },
          "offsets"_a)
      .def(
          "shown_as",
          [](Track copy, int width, int height, double pixel_aspect, const Matrix& matrix, double duration) {
            copy.coding.width = width;
            copy.coding.height = height;
            copy.coding.pixel_aspect = pixel_aspect;
            copy.matrix = matrix;
            copy.duration = duration;
            return copy;
          },
          "width"_a, "height"_a, "pixel_aspect"_a, "matrix"_a, "duration"_a)
      .def("table", [](const Track& self) { return to_python(write_table(self)); })
      .def_readonly("sound", &Track::sound)
      .def_readonly("anchors", &Track::anchors)
      .def_readonly("in_mp4", &Track::in_mp4)
      .def_readonly("coding", &Track::coding)
      .def_readonly("matrix", &Track::matrix)
      .def_readonly("truncated", &Track::truncated)
      .def_readonly("duration", &Track::duration)
      .def_readonly("reorder_depth", &Track::reorder_depth)
      .def_property_readonly("keyframes", &keyframes)
      .def_property_readonly("sizes",
                             [](const Track& self) {
                               py::array_t<uint32_t> sizes(std::ssize(self.packets));
                               std::ranges::transform(self.packets, sizes.mutable_data(), &Packet::size);
                               return sizes;
                             })
      .def_property_readonly("times", [](const Track& self) {
        return py::array_t<double>(static_cast<py::ssize_t>(self.times.size()), self.times.data());
      });
}

void register_slices(py::module_& m) {
  py::class_<Slice>(m, "Slice")
      .def_readonly("packets", &Slice::packets)
      .def_readonly("display_indices", &Slice::display_indices)
      .def_readonly("wanted", &Slice::wanted)
      .def_property_readonly("preamble", [](const Slice& slice) { return to_python(slice.preamble); })
      .def_readonly("size", &Slice::size)
      .def_readonly("counted", &Slice::counted)
      .def_readonly("starts_on_idr", &Slice::starts_on_idr)
      .def_readonly("has_radl", &Slice::has_radl)
      .def_readonly("changes_sequence", &Slice::changes_sequence);
  m.def("plan_slices", &plan_slices, "track"_a, "reader"_a, "frames"_a, "strict"_a = false, without_gil());
  py::class_<Extent>(m, "Extent").def_readonly("offset", &Extent::offset).def_readonly("size", &Extent::size);
  m.def("needed_parts", &needed_parts, "coding"_a, "reader"_a, "slice"_a, without_gil());
  py::class_<mp4::SliceFile>(m, "SliceFile")
      .def("read", [](const mp4::SliceFile& file) { return to_python(file.data); })
      .def_readonly("first_display_index", &mp4::SliceFile::first_display_index)
      .def_readonly("pictures", &mp4::SliceFile::pictures);
  m.def("write_slice", &mp4::write_slice, "track"_a, "reader"_a, "slice"_a, without_gil());
}

}  // namespace

void register_media(py::module_ m) {
  register_coding(m);
  register_sound_index(m);
  py::class_<Track> track(m, "Track");
  register_readers(m);
  register_track(track);
  register_slices(m);
  m.def(
      "unusual_ending",
      [](const std::vector<double>& times, double stated, bool exact) {
        return unusual_ending(times, stated, exact);
      },
      "times"_a, "stated"_a, "exact"_a);
  m.def(
      "read_mp4",
      [](const py::object& source) {
        PythonSource bytes(source);
        const bool remote = source.attr("remote").cast<bool>();
        WithoutGil released;
        return mp4::read_track(bytes, remote, true);
      },
      "source"_a);
}

}  // namespace clipfeed
