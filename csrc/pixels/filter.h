// The weights of torch's antialiased bilinear resize along one axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace clipfeed::pixels {

constexpr int weight_bits = 14;
constexpr int tap_multiple = 8;

// Scale `source` pixels to `scaled`, then keep `count` of them from `offset`.
struct Axis {
  int source = 0, scaled = 0, offset = 0, count = 0;
  bool reversed = false;
};

struct Filter {
  explicit Filter(const Axis& axis);
  const int16_t* weights_of(int output) const { return &weights[static_cast<size_t>(output) * stride]; }

  int count = 0;           // outputs
  int begin = 0, end = 0;  // the source pixels that matter
  int most_taps = 0;
  size_t stride = 0;             // most_taps, rounded up to tap_multiple
  std::vector<int32_t> first;    // each output's first source pixel
  std::vector<int32_t> taps;     // and how many it uses
  std::vector<int16_t> weights;  // `stride` for each output, zero after its taps
  bool identity = false;
};

}  // namespace clipfeed::pixels
