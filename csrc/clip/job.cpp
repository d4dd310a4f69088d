#include "clip/job.h"

#include <chrono>
#include <utility>

#include "clip/jpeg.h"
#include "clip/recent.h"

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

struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A writer for each window.
class WindowWriters {
 public:
  WindowWriters(const std::vector<Window*>& windows, const pixels::Display& display) {
    writers_.reserve(windows.size());
    for (const Window* window : windows)
      all.push_back(&writers_.emplace_back(display, window->framing, window->clip, window->frames));
  }
  Writers all;

 private:
  std::vector<pixels::ClipWriter> writers_;
};

void require(bool usual, const char* otherwise) {
  if (!usual) throw Declined(otherwise);
}

}  // namespace

void Job::follow(const Job& leader) {
  for (size_t i = 0; i < windows.size(); ++i) {
    const Window& led = leader.windows.at(i);
    windows[i].moments = alignment.moments(*leader.times, led.rule.value().extent, led.frames);
    if (shares_decoder) windows[i].frames = alignment.frames(windows[i].moments, *leader.times);
  }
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
  succeeded = shares_decoder;
  if (succeeded) return true;
  try {
    if (!prepared_) prepare();
    const Stopwatch decoding(seconds_decoding);
    if (opened_) write(*opened_, cancelled);
    succeeded = opened_ != nullptr;
  } catch (const std::exception&) {
    // Python meets the same fault, and raises it.
  }
  opened_.reset();
  prepared_ = false;
  if (!succeeded) return false;
  bool all = true;
  for (StreamJob* other : attached) all &= other->run(cancelled);
  return all;
}

void Job::open(Opened& opened) {
  if (stored && open_rendition(opened)) return;
  require(!stored || !stored->required, "its rendition is yet to be made");
  open_original(opened);
  if (!record_ || record_->num_frames == 1) opened.jpeg = read_jpeg(*opened.sample);
  if (opened.jpeg.empty()) return open_video(opened);
  choose_frames(std::make_shared<const std::vector<double>>(1, 0.0), std::array{0u});
}

bool Job::open_rendition(Opened& opened) {
  const uint64_t frames = record_.value().num_frames;
  auto timeline = read_timeline(stored->folder / stored->own_timeline, frames);
  if (timeline && timeline->stamp != stored->stamp) timeline.reset();
  if (!timeline && !stored->shared_timeline.empty())
    timeline = read_timeline(stored->folder / stored->shared_timeline, frames);
  if (!timeline) return false;
  choose_frames({timeline, &timeline->times}, timeline->keyframes);
  auto stretches = rendition::stretches_of(stored->recipe, *timeline, all_frames());
  const auto exists = [&](const rendition::Stretch& stretch) {
    return File::open(stored->folder / stretch.name) != nullptr;
  };
  if (!stored->required && !std::ranges::all_of(stretches, exists)) return false;
  opened.stretches = std::move(stretches);
  return true;
}

void Job::open_original(Opened& opened) {
  if (!remote) opened.file = File::open(path);
  require(remote || opened.file, "it does not open");
  ByteSource& file = remote ? *remote : *opened.file;
  if (!record_) {
    opened.sample.emplace(file, 0, file.size());
    return;
  }
  ByteSource& sample = opened.sample.emplace(file, record_->offset, record_->size);
  require(file.size() == record_->file_size, "it has changed");
  if (record_->header_size)
    require(digest(sample, record_->header_offset, record_->header_size) == record_->digest,
            "it has changed");
}

void Job::open_video(Opened& opened) {
  const Record unknown{
      .size = opened.sample->size(), .packets = {}, .signature = opened.file ? opened.file->version : 0};
  const Record& record = record_ ? *record_ : unknown;
  if (!(opened.track = recent_track(record))) {
    if (auto read = open_track(*opened.sample, record, remote != nullptr))
      remember_track(record, opened.track = std::make_shared<const media::Track>(std::move(*read)));
  }
  require(opened.track && opened.track->coding.width && opened.track->coding.height,
          "it has no packet table");
  const media::Track& track = *opened.track;
  const media::Coding& coding = track.coding;
  const auto turn = pixels::Orientation::from_matrix(track.matrix);
  opened.display = {coding.width, coding.height, coding.pixel_aspect ? coding.pixel_aspect : 1, turn};
  check_size(opened.display);
  require(!record_ || track.frames.size() == record.num_frames, "it has changed");

  const auto starts_on_a_keyframe = [](const Window& window) {
    return window.rule && window.rule->start == plan::Start::keyframe;
  };
  choose_frames({opened.track, &track.times}, std::ranges::any_of(windows, starts_on_a_keyframe)
                                                  ? media::keyframes(track)
                                                  : std::vector<uint32_t>());
  media::RangeReader& reader = opened.reader.emplace(track, *opened.sample, remote != nullptr);
  opened.slices = media::plan_slices(track, reader, all_frames(), decoders_.strict);
}

void Job::check_size(const pixels::Display& display) const {
  const auto upright = display.orientation.transposed ? std::pair(display.height, display.width)
                                                      : std::pair(display.width, display.height);
  require(!record_ || upright == std::pair(record_->width, record_->height), "it has changed");
}

std::vector<Window*> Job::all_windows() {
  std::vector<Window*> all;
  for (Window& window : windows) all.push_back(&window);
  for (StreamJob* other : attached) {
    if (Job* job = dynamic_cast<Job*>(other); job && job->shares_decoder) {
      for (Window& window : job->windows) all.push_back(&window);
    }
  }
  return all;
}

std::vector<uint32_t> Job::all_frames() {
  std::vector<uint32_t> frames;
  for (const Window* window : all_windows())
    frames.insert(frames.end(), window->frames.begin(), window->frames.end());
  return frames;
}

void Job::choose_frames(std::shared_ptr<const std::vector<double>> all, std::span<const uint32_t> keyframes) {
  times = std::move(all);
  for (Window& window : windows) {
    if (window.rule) window.frames = window.rule->choose(*times, keyframes);
    if (window.follows) {
      require(!window.moments.times.empty(), "its leader was declined");
      window.frames = alignment.frames(window.moments, *times);
    }
    require(std::ranges::all_of(window.frames, [&](uint32_t frame) { return frame < times->size(); }),
            "it lacks a frame");
    window.times.clear();
    for (const uint32_t frame : window.frames) window.times.push_back((*times)[frame]);
  }
  for (StreamJob* other : attached) other->follow(*this);
}

void Job::write(Opened& opened, const std::atomic<bool>* cancelled) {
  if (!opened.stretches.empty()) {
    for (Window* window : all_windows()) window->framing.aspect = stored->aspect;
    const WindowWriters writers(all_windows(), {stored->recipe.width, stored->recipe.height, 1, {}});
    for (const rendition::Stretch& stretch : opened.stretches) {
      const std::unique_ptr<File> file = File::open(stored->folder / stretch.name);
      require(file && !(cancelled && *cancelled), "a stretch is yet to be made");
      stretch.read(decoders_.libav, *file, false, writers.all);
    }
  } else if (!opened.jpeg.empty()) {
    std::optional<WindowWriters> writers;
    const libav::Look& look = decoders_.look;
    decode_jpeg(*decoders_.libav, opened.jpeg, look, look.as_coded || has_srgb_profile,
                [&](const pixels::Display& display) {
                  check_size(display);
                  return writers.emplace(all_windows(), display).all;
                });
    verdict.by_libav = true;
  } else {
    const WindowWriters writers(all_windows(), opened.display);
    verdict = decoders_.decode({*opened.track, *opened.reader, *opened.sample}, opened.slices, writers.all,
                               cancelled);
    require(verdict.kind == Verdict::Kind::decoded, "it was not decoded");
  }
}

}  // namespace clipfeed::clip
