#include "plan/window.h"

#include <algorithm>
#include <bit>
#include <string>

#include "plan/random.h"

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
  if (rule.start == Start::every) return stratum % ((count + rule.hop - 1) / rule.hop) * rule.hop;
  if (rule.start == Start::spread) {  // from the first to the last
    return strata > 1 ? (2 * (count - 1) * stratum + strata - 1) / (2 * (strata - 1)) : (count - 1) / 2;
  }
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

std::vector<uint32_t> choose_evenly(const WindowRule& rule, int64_t size) {
  Random random(Purpose::even, {std::bit_cast<uint64_t>(rule.chance)});
  std::vector<uint32_t> frames;
  for (int64_t part = 0; part < rule.length; ++part) {
    const int64_t low = size * part / rule.length, count = size * (part + 1) / rule.length - low;
    const double within = rule.start == Start::random ? random.fraction()
                          : rule.start == Start::head ? 0
                                                      : 0.5;
    const auto drawn =
        static_cast<int64_t>((rule.stratum + within) / rule.strata * static_cast<double>(count));
    frames.push_back(static_cast<uint32_t>(low + std::clamp<int64_t>(count - 1, 0, drawn)));
  }
  return frames;
}

std::vector<uint32_t> choose_at_rate(const WindowRule& rule, std::span<const double> times,
                                     std::span<const uint32_t> keyframes) {
  const int64_t size = std::ssize(times), length = rule.length, one = 1;
  double origin = times[0];
  int64_t skipped = 0;  // ticks
  if (rule.start == Start::tile) {
    const auto ticks =
        static_cast<int64_t>(std::min((times.back() - origin + time_slack) * rule.fps + 1, 0x1p31));
    skipped = rule.stratum % std::max(one, ticks / length) * length;
  } else {
    const double latest = times.back() + time_slack - (rule.length - 1) / rule.fps;
    const double seconds = rule.length / rule.fps - time_slack;
    const int64_t count = count_while(size, [&](size_t i) { return times[i] <= latest; });
    const int64_t span = count_while(size, [&](size_t i) { return times[i] - times[0] < seconds; });
    origin =
        times[static_cast<size_t>(choose_start(rule, std::max(one, count), std::max(one, span), keyframes))];
  }
  std::vector<uint32_t> frames;
  for (int64_t tick = skipped; tick < skipped + length; ++tick)
    frames.push_back(nearest_frame(times, origin + static_cast<double>(tick) / rule.fps));
  return frames;
}

std::vector<uint32_t> choose_by_stride(const WindowRule& rule, int64_t size,
                                       std::span<const uint32_t> keyframes) {
  const int64_t stride = rule.stride, span = rule.length * stride, one = 1;
  const int64_t first = rule.start == Start::tile
                            ? rule.stratum % std::max(one, (size + stride - 1) / span) * span
                            : choose_start(rule, std::max(one, size - span + stride), span, keyframes);
  std::vector<uint32_t> frames;
  for (int64_t frame = first; frame < first + span; frame += stride)
    frames.push_back(static_cast<uint32_t>(std::min(frame, size - 1)));
  return frames;
}

}  // namespace

std::pair<int64_t, int64_t> Extent::frames(std::span<const double> times) const {
  const int64_t all = std::ssize(times);
  const auto before = [&](double limit) {
    return count_while(
        all, [&](size_t i) { return (in_frames ? static_cast<double>(i) : times[i]) < limit - range_slack; });
  };
  const int64_t covered = count_while(all, [&](size_t i) { return times[i] <= until; });
  return {before(start), std::min(before(end), covered)};
}

uint32_t nearest_frame(std::span<const double> times, double time) {
  const auto is_passed = [&](size_t i) { return (times[i + 1] + times[i]) / 2 < time - 1e-9; };
  return static_cast<uint32_t>(count_while(std::ssize(times) - 1, is_passed));
}

std::vector<uint32_t> WindowRule::choose(std::span<const double> times,
                                         std::span<const uint32_t> keyframes) const {
  const bool counted = start == Start::tile || start == Start::every;
  if (times.empty() || !length || !stride || !hop || (stratum >= strata && !counted) ||
      !(chance >= 0 && chance < 1)) {
    throw std::invalid_argument("no such window");
  }
  const auto [low, stop] = extent.frames(times);
  const int64_t all = std::ssize(times), size = stop - low;
  // Rounded timestamps may cost a range one frame, which is repeated.
  const int64_t needed = even || pads || fps > 0 ? 1 : std::max<int64_t>(1, (length - int64_t{1}) * stride);
  if (size < all && size < needed) {
    throw TooFewFrames("its range holds " + std::to_string(std::max<int64_t>(size, 0)) +
                       " frame(s), fewer than its mean frame rate promised; give fps");
  }
  std::vector<uint32_t> keys;
  for (const uint32_t key : start == Start::keyframe ? keyframes : keyframes.first(0)) {
    if (key >= low) keys.push_back(static_cast<uint32_t>(key - low));
  }
  auto frames = even      ? choose_evenly(*this, size)
                : fps > 0 ? choose_at_rate(*this, times.subspan(low, size), keys)
                          : choose_by_stride(*this, size, keys);
  for (uint32_t& frame : frames) frame += static_cast<uint32_t>(low);
  return frames;
}

uint32_t WindowRule::real_frames(std::span<const double> times) const {
  const auto [low, stop] = extent.frames(times);
  if (stop <= low) return 0;
  const double seconds = times[static_cast<size_t>(stop - 1)] - times[static_cast<size_t>(low)] + time_slack;
  const double count = fps > 0 ? seconds * fps + 1 : static_cast<double>((stop - low - 1) / stride + 1);
  return static_cast<uint32_t>(std::min<double>(length, stop - low > 1 ? count : 1));
}

}  // namespace clipfeed::plan
