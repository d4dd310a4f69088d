// The weights of torch's antialiased bilinear resize along one axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace clipfeed::pixels {

constexpr int whole_weight = 65535;

// Scale `source` pixels to `scaled`, then keep `count` of them from `offset`.
struct Axis {
  int source = 0, scaled = 0, offset = 0, count = 0;
  bool reversed = false;
};

struct Filter {
  // `begin` is rounded down to a multiple of `alignment`.
  Filter(const Axis& axis, int alignment);
  const uint16_t* weights_of(int output) const { return &weights[static_cast<size_t>(output) * most_taps]; }

  int count = 0;           // outputs
  int begin = 0, end = 0;  // the source pixels that matter
  int most_taps = 0;
  std::vector<int32_t> first;     // each output's first source pixel, counted from `begin`
  std::vector<int32_t> taps;      // and how many it uses
  std::vector<uint16_t> weights;  // room for `most_taps` for each output
};

}  // namespace clipfeed::pixels
