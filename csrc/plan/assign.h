// Which bucket each sample goes to.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace clipfeed::plan {

// In place of a bucket.
constexpr int32_t too_short = -1, too_small = -2;

struct Shapes {
  std::span<const int32_t> width, height, frames;
  std::span<const double> aspect;
};

// Bucket `size * lengths.size() + length` pairs a size with a length.
struct Grid {
  std::vector<std::pair<int32_t, int32_t>> sizes;  // width, height
  std::vector<int32_t> lengths;                    // ascending
  std::vector<double> weights;                     // by bucket; none: take the largest and longest
  bool upscale = true;
};

void assign_buckets(const Shapes& shapes, const Grid& grid, uint64_t seed, uint64_t epoch,
                    std::span<int32_t> out);

}  // namespace clipfeed::plan
