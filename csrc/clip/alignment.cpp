#include "clip/alignment.h"

#include <algorithm>
#include <cmath>

namespace clipfeed::clip {
namespace {

constexpr double rounding = 1e-6;

// Of two that are equally near, the earlier, as with frames.
int64_t nearest_whole(double number) {
  return static_cast<int64_t>(std::ceil(std::clamp(number, -0x1p60, 0x1p60) - 0.5 - rounding));
}

// The frames of a sample. It holds those of its window, whatever rounding has done to its extent.
class SampleSpan {
 public:
  SampleSpan(std::span<const double> times, const plan::Extent& extent, std::span<const uint32_t> frames)
      : times_(times) {
    const auto [earliest, latest] = std::ranges::minmax(frames);
    const auto [low, stop] = extent.frames(times);
    first = std::min<int64_t>(low, earliest);
    last = std::max<int64_t>(stop - 1, latest);
    begin = extent.in_frames ? time(first) : std::max(0.0, extent.start);
  }

  double time(int64_t frame) const { return times_[static_cast<size_t>(frame)]; }

  // How long a frame is shown. The last lasts as long as the one before it.
  double period(int64_t frame) const {
    if (frame + 1 < std::ssize(times_)) return time(frame + 1) - time(frame);
    return frame ? time(frame) - time(frame - 1) : 0;
  }

  // One frame more on either side stands for all times outside.
  int64_t nearest(double wanted) const {
    if (wanted < time(first) - period(first) / 2 - rounding) return first - 1;
    if (wanted > time(last) + period(last) / 2 + rounding) return last + 1;
    return std::clamp<int64_t>(plan::nearest_frame(times_, wanted), first, last);
  }

  int64_t first, last;
  double begin;

 private:
  std::span<const double> times_;
};

}  // namespace

Moments Alignment::moments(std::span<const double> times, const plan::Extent& extent,
                           std::span<const uint32_t> frames) const {
  if (frames.empty() || std::ranges::max(frames) >= times.size() || (rate > 0 && rows < 1))
    throw std::invalid_argument("no such window");
  const SampleSpan span(times, extent, frames);
  const double delay = start ? *start - span.begin : 0;
  const double earliest = span.time(span.first), latest = span.time(span.last);
  Moments found;

  const auto add = [&](int64_t frame, double time) {
    const int64_t inside = std::clamp(frame, span.first, span.last);
    int64_t number = first ? *first + inside - span.first : inside;
    bool is_pad = frame != inside;
    if (rate > 0) {
      const double end = latest + span.period(span.last) + delay;
      const int64_t low = std::clamp<int64_t>(nearest_whole((earliest + delay) * rate), 0, rows - 1);
      const int64_t high = std::clamp(
          std::max(nearest_whole(end * rate) - 1, nearest_whole((latest + delay) * rate)), low, rows - 1);
      const int64_t row = nearest_whole((time + delay) * rate);
      number = std::clamp(row, low, high);
      if (rate * span.period(inside) > 1) is_pad = row != number;  // the finer of the two decides
    }
    found.numbers.push_back(number);
    found.times.push_back(std::clamp(time, earliest, std::max(earliest, latest)) + delay);
    if (!offsets.empty()) found.is_pad.push_back(is_pad);
  };

  for (const uint32_t frame : offsets.empty() ? frames : frames.first(0)) add(frame, times[frame]);
  for (const double offset : offsets) {
    const double wanted = times[frames[0]] + offset;
    add(steady_fps > 0 ? frames[0] + nearest_whole(offset * steady_fps) : span.nearest(wanted), wanted);
  }
  return found;
}

std::vector<uint32_t> Alignment::frames(const Moments& moments, std::span<const double> own_times) const {
  std::vector<uint32_t> found;
  for (size_t i = 0; i < moments.times.size(); ++i) {
    found.push_back(by_number || rate > 0 ? static_cast<uint32_t>(moments.numbers[i])
                                          : plan::nearest_frame(own_times, moments.times[i]));
  }
  return found;
}

}  // namespace clipfeed::clip
