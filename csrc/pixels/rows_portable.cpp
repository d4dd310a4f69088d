#include <algorithm>

#include "pixels/rows.h"

namespace clipfeed::pixels {
namespace {

void convert_yuv(const uint8_t* y, const uint8_t* u, const uint8_t* v, const YuvMatrix& m, int count,
                 Planes out) {
  const auto byte = [](int value) { return static_cast<uint8_t>(std::clamp(value, 0, 255)); };
  for (int x = 0; x < count; ++x) {
    const int luma = (8 * y[x] - m.luma_offset) * m.luma >> 16;
    const int blue = 8 * u[x / 2] - chroma_offset, red = 8 * v[x / 2] - chroma_offset;
    out[0][x] = byte(luma + (red * m.red_v >> 16));
    out[1][x] = byte(luma + (blue * m.green_u >> 16) + (red * m.green_v >> 16));
    out[2][x] = byte(luma + (blue * m.blue_u >> 16));
  }
}

// `value(tap, i)` has eight bits of fraction, and so has the result.
template <class Value>
void blend(Value value, const uint16_t* weights, int taps, int count, uint16_t* out) {
  const int shift = taps <= most_rough_taps ? 16 : 0;
  uint32_t sums[block];
  std::fill_n(sums, count, static_cast<uint32_t>(taps / 2));
  for (int tap = 0; tap < taps; ++tap) {
    for (int i = 0; i < count; ++i) sums[i] += uint32_t{weights[tap]} * value(tap, i) >> shift;
  }
  for (int i = 0; i < count; ++i) out[i] = static_cast<uint16_t>(sums[i] >> (16 - shift));
}

void blend_rows(const uint8_t* const* rows, const uint16_t* weights, int taps, int count, uint16_t* out) {
  for (int x = 0; x < count; x += block) {
    const auto value = [&](int tap, int i) { return uint32_t{rows[tap][x + i]} << 8; };
    blend(value, weights, taps, std::min(block, count - x), out + x);
  }
}

void transpose(const uint16_t* from, Strides from_strides, uint16_t* to, Strides to_strides, size_t squares) {
  for (; squares > 0; --squares, from += from_strides.square, to += to_strides.square) {
    for (size_t y = 0; y < band; ++y) {
      for (size_t x = 0; x < band; ++x) to[x * to_strides.row + y] = from[y * from_strides.row + x];
    }
  }
}

void blend_columns(const uint16_t* columns, size_t pixel_step, size_t channel_step, const Filter& filter,
                   uint16_t* out, size_t out_step) {
  for (int x = 0; x < filter.count; ++x) {
    for (size_t channel = 0; channel < 3; ++channel) {
      const uint16_t* first = columns + filter.first[x] * pixel_step + channel * channel_step;
      uint16_t sums[band], *to = out + x / 2 * band + channel * out_step;
      blend([&](int tap, int i) { return uint32_t{first[tap * pixel_step + i]}; }, filter.weights_of(x),
            filter.taps[x], band, sums);
      for (int i = 0; i < band; ++i) {
        const int level = (sums[i] + 128) >> 8;
        to[i] = static_cast<uint16_t>(x % 2 ? to[i] | level << 8 : level);
      }
    }
  }
}

}  // namespace

const RowKernels portable_kernels{convert_yuv, blend_rows, transpose, blend_columns};

}  // namespace clipfeed::pixels
