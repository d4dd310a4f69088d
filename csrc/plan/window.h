// Which frames a window holds. A stored state's batches depend on every rounding here.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace clipfeed::plan {

inline constexpr double time_slack =
    0.002;  // in seconds; containers round timestamps to as little as milliseconds

enum class Start { random, head, center, keyframe };

struct WindowRule {
  uint32_t length = 1;
  double fps = 0;  // 0: consecutive frames
  Start start = Start::random;
  uint32_t strata = 1, stratum = 0;  // of how many equal parts of the possible starts, which one
  double chance = 0;                 // from 0 to just under 1

  // `times` rise from 0. A video that is too short repeats its last frame.
  std::vector<uint32_t> choose(std::span<const double> times, std::span<const uint32_t> keyframes) const;
};

}  // namespace clipfeed::plan
