// The four loops that touch pixels. Every instruction set gives the same bytes.
//
// Rows are blended first, since that is the cheaper pass and leaves fewer rows for the other. Its result
// keeps seven extra bits, so we round only once and stay within one level of torch, which rounds twice.
#pragma once

#include <array>

#include "pixels/filter.h"

namespace clipfeed::pixels {

constexpr int extra_bits = 7;
constexpr int row_shift = weight_bits - extra_bits, column_shift = weight_bits + extra_bits;
constexpr int block = 32;  // our own rows are padded to a multiple of this

// The fixed-point form of FFmpeg's conversion on x86, to the bit, so that both decoders give the same pixels.
// Each term is (8 * value - offset) * factor >> 16.
struct YuvMatrix {
  int16_t luma_offset, luma, red_v, green_u, green_v, blue_u;
};
constexpr int16_t chroma_offset = 8 * 128;

using Planes = std::array<uint8_t*, 3>;

struct RowKernels {
  // These two read the decoder's memory, so they never go past `count`. Chroma has half as many samples.
  void (*split_rgb)(const uint8_t* rgb, int count, Planes out);
  void (*convert_yuv)(const uint8_t* y, const uint8_t* u, const uint8_t* v, const YuvMatrix& matrix,
                      int count, Planes out);
  // `count` is a multiple of `block`. An odd number of rows is followed by one more, of weight zero.
  void (*blend_rows)(const uint8_t* const* rows, const int16_t* weights, int taps, int count, int16_t* out);
  // Output i blends `stride` values from row[first[i]].
  void (*blend_columns)(const int16_t* row, const int32_t* first, const int16_t* weights, size_t stride,
                        int count, uint8_t* out);
};

extern const RowKernels portable_kernels, avx2_kernels, neon_kernels;

}  // namespace clipfeed::pixels
