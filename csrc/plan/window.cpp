#include "plan/window.h"

#include <algorithm>
#include <stdexcept>

namespace clipfeed::plan {
namespace {

// How many of the first `size` numbers pass, where those that do come first.
template <class Test>
int64_t count_while(int64_t size, Test passes) {
  int64_t low = 0;
  for (int64_t high = size; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (passes(static_cast<size_t>(middle))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// One of `count` possible starts, for a window that covers `span` frames. Each stratum has its own, if there
// are enough.
int64_t choose_start(const WindowRule& rule, int64_t count, int64_t span,
                     std::span<const uint32_t> keyframes) {
  const int64_t strata = rule.strata, stratum = rule.stratum, one = 1;
  if (rule.start == Start::head) {  // back to back if there is room
    return std::min(count - 1,
                    stratum * std::max(one, std::min(span, (count - 1) / std::max(one, strata - 1))));
  }
  const bool keyed = rule.start == Start::keyframe;
  const int64_t starts =
      keyed ? count_while(std::ssize(keyframes), [&](size_t i) { return keyframes[i] < count; }) : count;
  if (starts == 0) return 0;
  const int64_t low = starts * stratum / strata, size = std::max(one, starts * (stratum + 1) / strata - low);
  const auto drawn = static_cast<int64_t>(rule.chance * static_cast<double>(size));
  const int64_t chosen = low + (rule.start == Start::center ? (size - 1) / 2 : std::min(drawn, size - 1));
  return keyed ? keyframes[static_cast<size_t>(chosen)] : chosen;
}

}  // namespace

std::vector<uint32_t> WindowRule::choose(std::span<const double> times,
                                         std::span<const uint32_t> keyframes) const {
  if (times.empty() || stratum >= strata || !(chance >= 0 && chance < 1))
    throw std::invalid_argument("no such window");
  const int64_t size = std::ssize(times);
  int64_t count = size - length + 1, span = length;
  if (fps > 0) {
    const double latest = times.back() + time_slack - (length - 1) / fps, seconds = length / fps - time_slack;
    count = count_while(size, [&](size_t i) { return times[i] <= latest; });
    span = std::max<int64_t>(1, count_while(size, [&](size_t i) { return times[i] < seconds; }));
  }
  const int64_t first = choose_start(*this, std::max<int64_t>(count, 1), span, keyframes);
  std::vector<uint32_t> frames(length);
  for (uint32_t tick = 0; tick < length; ++tick) {
    int64_t frame = std::min(first + tick, size - 1);
    if (fps > 0) {  // the nearest to the tick
      const double time = times[static_cast<size_t>(first)] + tick / fps - 1e-9;
      frame = count_while(size - 1, [&](size_t i) { return (times[i + 1] + times[i]) / 2 < time; });
    }
    frames[tick] = static_cast<uint32_t>(frame);
  }
  return frames;
}

}  // namespace clipfeed::plan
