#include <algorithm>

#include "pixels/rows.h"

namespace clipfeed::pixels {
namespace {

void split_rgb(const uint8_t* rgb, int count, Planes out) {
  for (int x = 0; x < count; ++x) {
    for (int channel = 0; channel < 3; ++channel) out[channel][x] = rgb[3 * x + channel];
  }
}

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

void blend_rows(const uint8_t* const* rows, const int16_t* weights, int taps, int count, int16_t* out) {
  for (int x = 0; x < count; x += block) {
    int32_t sums[block] = {};
    for (int tap = 0; tap < taps; ++tap) {
      for (int i = 0; i < block; ++i) sums[i] += rows[tap][x + i] * weights[tap];
    }
    for (int i = 0; i < block; ++i) out[x + i] = static_cast<int16_t>(sums[i] >> row_shift);
  }
}

void blend_columns(const int16_t* row, const int32_t* first, const int16_t* weights, size_t stride, int count,
                   uint8_t* out) {
  for (int x = 0; x < count; ++x, weights += stride) {
    const int16_t* values = row + first[x];
    int32_t sum = 1 << (column_shift - 1);
    for (size_t tap = 0; tap < stride; ++tap) sum += values[tap] * weights[tap];
    out[x] = static_cast<uint8_t>(sum >> column_shift);
  }
}

}  // namespace

const RowKernels portable_kernels{split_rgb, convert_yuv, blend_rows, blend_columns};

}  // namespace clipfeed::pixels
