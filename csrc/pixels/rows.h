// The loops that touch pixels. Every instruction set gives the same bytes.
#pragma once

#include <array>

#include "pixels/filter.h"

namespace clipfeed::pixels {

constexpr int band = 16;   // rows that are transposed together
constexpr int block = 32;  // bytes in a vector

// Each product is cut to 16 bits, which loses half a unit on average, so sums start from `taps / 2`.
// Past this many taps the error could matter, and the portable code sums whole products instead.
constexpr int most_rough_taps = 64;

// The fixed-point form of FFmpeg's conversion on x86, to the bit, so that both decoders give the same pixels.
// Each term is (8 * value - offset) * factor >> 16.
struct YuvMatrix {
  int16_t luma_offset, luma, red_v, green_u, green_v, blue_u;
};
constexpr int16_t chroma_offset = 8 * 128;

using Planes = std::array<uint8_t*, 3>;

// Where the next row and the next square lie.
struct Strides {
  size_t row, square;
};

struct Range {
  int begin, end;
};

using Band = std::array<const uint8_t*, band>;
constexpr size_t pair_step = 3 * 2 * band;  // the values that two pixels of a band are spread to

struct RowKernels {
  // These two read the decoder's memory, so they never go past `count`. Chroma has half as many samples.
  void (*convert_yuv)(const uint8_t* y, const uint8_t* u, const uint8_t* v, const YuvMatrix& matrix,
                      int count, Planes out);
  void (*blend_rows)(const uint8_t* const* rows, const uint16_t* weights, int taps, int count, uint16_t* out);
  // Of `squares` squares whose side is `band`.
  void (*transpose)(const uint16_t* from, Strides from_strides, uint16_t* to, Strides to_strides,
                    size_t squares);
  // A column is `band` values. Channel c of source pixel x is at `columns + x * pixel_step + c *
  // channel_step`. Output x is a byte, low if x is even, of each value of the column at `out + x / 2 * band +
  // c * out_step`.
  void (*blend_columns)(const uint16_t* columns, size_t pixel_step, size_t channel_step, const Filter& filter,
                        uint16_t* out, size_t out_step);

  // The rest are for signed filters. They sum whole products, then round and clamp to bytes.
  // This makes output row `y` from its taps, and one more row if they are odd. It never goes past `count`.
  void (*filter_rows)(const uint8_t* const* rows, const SignedFilter& filter, int y, int count, uint8_t* out);
  // Lays pixels out as [pair][channel][row][2], with up to `band` more than asked for, but reads none past
  // `width`. Channels are `plane` apart, or interleaved if that is 0.
  void (*spread_pairs)(const Band& rows, size_t plane, Range pixels, int width, int16_t* out);
  // `pairs` starts at source pixel `left`. The first output is even, and `out` is as for `blend_columns`.
  void (*filter_columns)(const int16_t* pairs, int left, const SignedFilter& filter, Range outputs,
                         uint16_t* out, size_t out_step);
};

extern const RowKernels portable_kernels, avx2_kernels, neon_kernels;
const RowKernels& active_kernels();

}  // namespace clipfeed::pixels
