// Which frames a window holds. A stored state's batches depend on every rounding here.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

namespace clipfeed::plan {

// In seconds. Containers round timestamps to as little as milliseconds.
inline constexpr double time_slack = 0.002;
// In seconds. It absorbs the error of floating point at the ends of a range, and no more.
inline constexpr double range_slack = 1e-6;

enum class Start { random, head, center, keyframe, tile, every, spread };

// The frames with start <= time < end, or with such numbers, and none later than `until` seconds.
struct Extent {
  double start = 0, end = std::numeric_limits<double>::infinity();
  bool in_frames = false;
  double until = std::numeric_limits<double>::infinity();

  // The first of them, and the one after the last.
  std::pair<int64_t, int64_t> frames(std::span<const double> times) const;
};

// The extent holds too few frames, which the index cannot foresee where the frame rate varies.
struct TooFewFrames : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct WindowRule {
  uint32_t length = 1;
  double fps = 0;  // 0: every `stride`-th frame
  Start start = Start::random;
  uint32_t strata = 1,
           stratum = 0;  // of how many equal parts of the possible starts, which one; or which tile or hop
  double chance = 0;     // from 0 to just under 1
  uint32_t stride = 1;
  bool even = false;  // one frame from each of `length` equal parts
  Extent extent = {};
  uint32_t hop = 1;   // from one of every start to the next
  bool pads = false;  // whether an extent that is too short repeats its last frame too

  // `times` rise from 0. A whole video that is too short repeats its last frame.
  std::vector<uint32_t> choose(std::span<const double> times, std::span<const uint32_t> keyframes) const;
  // How many of a window's frames are not such repeats.
  uint32_t real_frames(std::span<const double> times) const;
};

// The frame that is nearest to a time. Of two, the earlier.
uint32_t nearest_frame(std::span<const double> times, double time);

}  // namespace clipfeed::plan
