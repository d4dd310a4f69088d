// From HDR or a wide gamut to SDR BT.709.
//
// Note [One curve]
// Light is measured against a reference white of 203 nits, as in ITU-R BT.2408, with HLG shown on a display
// of 1,000. Up to three quarters of that white it is kept. Brighter light is rolled off toward SDR's white,
// all three channels by one factor, so that hues stay. Nothing depends on the picture or its metadata, so
// nothing flickers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace clipfeed::pixels {

// The arguments are code points of ITU-T H.273.
inline bool is_hdr(int transfer) { return transfer == 16 || transfer == 18; }
inline bool is_wide(int primaries) { return primaries == 9 || primaries == 11 || primaries == 12; }
// HD video whose matrix is BT.709 by convention, or BT.601 by the default of the tool that made it.
inline bool is_untagged_hd(int matrix, int width, int height) {
  return matrix == 2 && (std::max(width, height) >= 1280 || std::min(width, height) > 576);
}

using Rgb = std::array<float, 3>;  // from 0 to 1

// By value, as std::max's references keep loops from being vectorised.
inline float larger(float a, float b) { return a < b ? b : a; }
inline float within_one(float value) { return value < 1 ? larger(value, 0) : 1; }

class ColourMap {
 public:
  // Null for colours that need no map.
  static const ColourMap* of(int transfer, int primaries);
  void apply(float* red, float* green, float* blue, size_t count) const;

  enum Curve { gamma, srgb, pq, hlg };
  ColourMap(Curve curve, const std::array<Rgb, 3>& to_bt709);

 private:
  // A function on 0 to 1, as straight lines between its values.
  struct Table {
    static constexpr int steps = 1024;
    template <class Function>
    explicit Table(Function function);
    inline void apply(float* row, size_t count) const;
    std::array<float, steps + 2> values;
  };

  inline void apply_to_piece(float* red, float* green, float* blue, size_t count) const;

  Curve curve_;
  std::array<Rgb, 3> to_bt709_;
  // The last two take the square root of their argument, since they are steep near black.
  Table to_light_, hlg_gain_, to_level_;
};

}  // namespace clipfeed::pixels
