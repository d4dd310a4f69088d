// The weights of a resize along one axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace clipfeed::pixels {

enum class Interpolation { bilinear, bicubic, lanczos, area, nearest };

constexpr int whole_weight = 65535;

// Scale `source` pixels to `scaled`, then keep `count` of them from `offset`.
struct Axis {
  int source = 0, scaled = 0, offset = 0, count = 0;
  bool reversed = false;
  bool mirrored = false;  // whether the upright picture runs the other way, which decides ties
  int origin = 0;         // of the `source` pixels in the picture; those around them are never mixed in

  void check() const;
};

// torch's antialiased bilinear filter.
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

// The other filters, in the fixed point of torch's resize of bytes, to the bit.
struct SignedFilter {
  // `begin` and each `first` are rounded down to a multiple of `alignment`.
  SignedFilter(Interpolation interpolation, const Axis& axis, int alignment);
  const int16_t* weights_of(int output) const { return &weights[static_cast<size_t>(output) * most_taps]; }

  int count = 0, begin = 0, end = 0;
  int most_taps = 0;  // even, and with room for the weights of zero that are left out at both ends
  int shift = 0;      // bits of fraction in a weight
  std::vector<int32_t> first, taps;
  std::vector<int16_t> weights;  // zeros follow each output's, so they can be taken in pairs
};

}  // namespace clipfeed::pixels
