// Where decoded frames belong in time. Timestamps are rounded and may wobble, but samples follow each other.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace clipfeed::sound {

struct Stamp {
  std::optional<double> time;
  int64_t samples;
  int rate;
  bool changes_format;
};

// Frames without a gap or a change of format between them.
struct Run {
  size_t first, stop;
  double start;
};

// `tick` is the clock's precision, and `opening` the time of the track's first frame.
std::vector<Run> find_runs(const std::vector<Stamp>& frames, double tick, double opening);

}  // namespace clipfeed::sound
