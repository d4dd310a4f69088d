#include "clip/job.h"

#include <chrono>
#include <utility>

#include "clip/recent_tracks.h"

namespace clipfeed::clip {
namespace {

class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_(seconds) {}
  ~Stopwatch() { seconds_ += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  double& seconds_;
  Clock::time_point start_ = Clock::now();
};

void require(bool usual, const char* otherwise) {
  if (!usual) throw Declined(otherwise);
}

}  // namespace

void Job::follow(const Job& leader) {
  for (size_t i = 0; i < windows.size(); ++i) windows[i].moments = leader.windows.at(i).times;
}

void Job::prepare() {
  const Stopwatch reading(seconds_reading);
  prepared_ = true;
  auto opened = std::make_unique<Opened>();
  try {
    open(*opened);
    opened_ = std::move(opened);
  } catch (const Declined&) {
  } catch (const FormatError&) {
  } catch (const plan::TooFewFrames&) {
  }
}

bool Job::run(const std::atomic<bool>* cancelled) noexcept {
  succeeded = false;
  try {
    if (!prepared_) prepare();
    const Stopwatch decoding(seconds_decoding);
    if (opened_) write(*opened_, cancelled);
    succeeded = opened_ != nullptr;
  } catch (const std::exception&) {
    // Python meets the same fault, and words it.
  }
  opened_.reset();
  prepared_ = false;
  if (!succeeded) return false;
  bool all = true;
  for (StreamJob* other : attached) all &= other->run(cancelled);
  return all;
}

void Job::open(Opened& opened) {
  // An entry has the scale of the largest crop.
  if (std::ranges::any_of(windows, [](const Window& window) { return window.framing.zoom != 1; }))
    cache.reset();
  if (cache && (opened.cache_file = File::open(cache->path)))
    opened.cached = CachedVideo::read(*opened.cache_file);
  if (opened.cached && opened.cached->identity != cache->identity) opened.cached.reset();
  require(opened.cached || !cache || !cache->required, "it is yet to be cached");

  if (!remote) opened.file = File::open(path);
  require(remote || opened.file, "it does not open");
  ByteSource& file = remote ? *remote : *opened.file;
  const Record unknown{.file_size = file.size(), .size = file.size(), .packets = {}};
  const Record& record = record_ ? *record_ : unknown;
  ByteSource& sample = opened.sample.emplace(file, record.offset, record.size);
  require(file.size() == record.file_size, "it has changed");
  if (record.header_size && !(opened.cached && remote)) {  // a cached clip is worth no request
    require(digest(sample, record.header_offset, record.header_size) == record.digest, "it has changed");
  }
  if (opened.cached) return choose_frames(opened.cached->times, opened.cached->keyframes);

  if (!(opened.track = recent_track(record))) {
    if (auto read = open_track(sample, record, remote != nullptr))
      remember_track(record, opened.track = std::make_shared<const media::Track>(std::move(*read)));
  }
  require(opened.track && opened.track->coding.width && opened.track->coding.height,
          "it has no packet table");
  const media::Track& track = *opened.track;
  const media::Coding& coding = track.coding;
  const auto turn = pixels::Orientation::from_matrix(track.matrix);
  opened.display = {coding.width, coding.height, coding.pixel_aspect ? coding.pixel_aspect : 1, turn};
  const auto upright =
      turn.transposed ? std::pair(coding.height, coding.width) : std::pair(coding.width, coding.height);
  require(!record_ ||
              (track.frames.size() == record.num_frames && upright == std::pair(record.width, record.height)),
          "it has changed");

  choose_frames(track.times, media::keyframes(track));
  std::vector<std::vector<uint32_t>> frames;
  for (const Window& window : windows) frames.push_back(window.frames);
  opened.slices = decoders_.plan(track, opened.reader.emplace(track, sample, remote != nullptr), frames);
}

void Job::choose_frames(std::span<const double> times, std::span<const uint32_t> keyframes) {
  for (Window& window : windows) {
    if (window.rule) window.frames = window.rule->choose(times, keyframes);
    if (window.follows) {
      require(!window.moments.empty(), "its leader was declined");
      window.frames.clear();
      for (const double time : window.moments) window.frames.push_back(plan::nearest_frame(times, time));
    }
    require(std::ranges::all_of(window.frames, [&](uint32_t frame) { return frame < times.size(); }),
            "it lacks a frame");
    window.times.clear();
    for (const uint32_t frame : window.frames) window.times.push_back(times[frame]);
  }
  for (StreamJob* other : attached) other->follow(*this);
}

void Job::write(Opened& opened, const std::atomic<bool>* cancelled) {
  std::vector<pixels::ClipWriter> writers;
  std::vector<pixels::ClipWriter*> pointers;
  writers.reserve(windows.size());
  for (const Window& window : windows) {
    pointers.push_back(&writers.emplace_back(opened.display, window.framing, window.clip, window.frames));
  }
  if (!opened.cached) {
    used = decoders_.decode(*opened.track, *opened.reader, opened.slices, pointers, cancelled);
    return;
  }
  Bytes picture(opened.cached->frame_bytes());
  for (const pixels::ClipWriter& writer : writers) {
    const auto& slots = writer.slots();
    for (auto slot = slots.begin(); slot != slots.end(); slot = slots.upper_bound(slot->first)) {
      opened.cache_file->read_into(opened.cached->offset_of(slot->first), picture);
      require(frame_checksum(picture) == opened.cached->checksums[slot->first],
              "its cached frame is damaged");
      writer.copy(slot->first, opened.cached->size, picture.data());
    }
  }
}

}  // namespace clipfeed::clip
