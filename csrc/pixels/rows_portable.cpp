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

uint8_t level_of(int32_t sum, int shift) {
  return static_cast<uint8_t>(std::clamp((sum + (1 << (shift - 1))) >> shift, 0, 255));
}

void filter_rows(const uint8_t* const* rows, const SignedFilter& filter, int y, int count, uint8_t* out) {
  const int16_t* weights = filter.weights_of(y);
  for (int x = 0, shift = filter.shift; x < count; x += block) {
    const int size = std::min(block, count - x);
    int32_t sums[block] = {};
    for (int tap = 0; tap < filter.taps[y]; ++tap) {
      for (int i = 0; i < size; ++i) sums[i] += weights[tap] * rows[tap][x + i];
    }
    for (int i = 0; i < size; ++i) out[x + i] = level_of(sums[i], shift);
  }
}

void spread_pairs(const Band& rows, size_t plane, Range pixels, int, int16_t* out) {
  for (int x = 0; x < pixels.end - pixels.begin; ++x) {
    for (size_t channel = 0; channel < 3; ++channel) {
      const size_t from = plane ? channel * plane + pixels.begin + x : 3 * (pixels.begin + x) + channel;
      int16_t* to = out + x / 2 * pair_step + channel * 2 * band + x % 2;
      for (size_t y = 0; y < band; ++y) to[2 * y] = rows[y][from];
    }
  }
}

void filter_columns(const int16_t* pairs, int left, const SignedFilter& filter, Range outputs, uint16_t* out,
                    size_t out_step) {
  for (int x = outputs.begin; x < outputs.end; ++x) {
    const int16_t *weights = filter.weights_of(x), *from = pairs + (filter.first[x] - left) / 2 * pair_step;
    int32_t sums[3 * band] = {};
    for (int tap = 0; tap < filter.taps[x]; tap += 2, from += pair_step) {
      for (int i = 0; i < 3 * band; ++i)
        sums[i] += weights[tap] * from[2 * i] + weights[tap + 1] * from[2 * i + 1];
    }
    for (size_t channel = 0; channel < 3; ++channel) {
      uint16_t* to = out + x / 2 * band + channel * out_step;
      for (size_t y = 0; y < band; ++y) {
        const int level = level_of(sums[channel * band + y], filter.shift);
        to[y] = static_cast<uint16_t>(x % 2 ? to[y] | level << 8 : level);
      }
    }
  }
}

}  // namespace

const RowKernels portable_kernels{convert_yuv, blend_rows,   transpose,     blend_columns,
                                  filter_rows, spread_pairs, filter_columns};

}  // namespace clipfeed::pixels
