#include "pixels/rows.h"
#include "platform/isa.h"

#ifdef CLIPFEED_ARM
#include <arm_neon.h>

namespace clipfeed::pixels {
namespace {

void split_rgb(const uint8_t* rgb, int count, Planes out) {
  int x = 0;
  for (; x + 16 <= count; x += 16) {
    const uint8x16x3_t pixels = vld3q_u8(rgb + 3 * x);
    for (int channel = 0; channel < 3; ++channel) vst1q_u8(out[channel] + x, pixels.val[channel]);
  }
  portable_kernels.split_rgb(rgb + 3 * x, count - x, {out[0] + x, out[1] + x, out[2] + x});
}

// NEON's high multiply doubles its product, so values are scaled by four here, not eight.
int16x8_t centre(uint8x8_t values, int16_t offset) {
  return vsubq_s16(vreinterpretq_s16_u16(vshll_n_u8(values, 2)),
                   vdupq_n_s16(static_cast<int16_t>(offset / 2)));
}

void convert_yuv(const uint8_t* y, const uint8_t* u, const uint8_t* v, const YuvMatrix& m, int count,
                 Planes out) {
  int x = 0;
  for (; x + 16 <= count; x += 16) {
    const uint8x8x2_t pairs = vld2_u8(y + x);
    const int16x8_t even = vqdmulhq_n_s16(centre(pairs.val[0], m.luma_offset), m.luma);
    const int16x8_t odd = vqdmulhq_n_s16(centre(pairs.val[1], m.luma_offset), m.luma);
    const int16x8_t blue = centre(vld1_u8(u + x / 2), chroma_offset),
                    red = centre(vld1_u8(v + x / 2), chroma_offset);
    const int16x8_t chroma[3] = {vqdmulhq_n_s16(red, m.red_v),
                                 vaddq_s16(vqdmulhq_n_s16(blue, m.green_u), vqdmulhq_n_s16(red, m.green_v)),
                                 vqdmulhq_n_s16(blue, m.blue_u)};
    for (int channel = 0; channel < 3; ++channel) {
      uint8x8x2_t woven;
      woven.val[0] = vqmovun_s16(vaddq_s16(even, chroma[channel]));
      woven.val[1] = vqmovun_s16(vaddq_s16(odd, chroma[channel]));
      vst2_u8(out[channel] + x, woven);
    }
  }
  portable_kernels.convert_yuv(y + x, u + x / 2, v + x / 2, m, count - x,
                               {out[0] + x, out[1] + x, out[2] + x});
}

void blend_rows(const uint8_t* const* rows, const int16_t* weights, int taps, int count, int16_t* out) {
  for (int x = 0; x < count; x += 16) {
    uint32x4_t a = vdupq_n_u32(0), b = a, c = a, d = a;
    for (int tap = 0; tap < taps; ++tap) {
      const uint8x16_t bytes = vld1q_u8(rows[tap] + x);
      const uint16x8_t left = vmovl_u8(vget_low_u8(bytes)), right = vmovl_high_u8(bytes);
      const auto weight = static_cast<uint16_t>(weights[tap]);
      a = vmlal_n_u16(a, vget_low_u16(left), weight);
      b = vmlal_high_n_u16(b, left, weight);
      c = vmlal_n_u16(c, vget_low_u16(right), weight);
      d = vmlal_high_n_u16(d, right, weight);
    }
    vst1q_s16(out + x, vreinterpretq_s16_u16(vshrn_high_n_u32(vshrn_n_u32(a, row_shift), b, row_shift)));
    vst1q_s16(out + x + 8, vreinterpretq_s16_u16(vshrn_high_n_u32(vshrn_n_u32(c, row_shift), d, row_shift)));
  }
}

int32x4_t partial_sums(const int16_t* values, const int16_t* weights, size_t stride) {
  int32x4_t sums = vdupq_n_s32(0);
  for (size_t tap = 0; tap < stride; tap += tap_multiple) {
    const int16x8_t value = vld1q_s16(values + tap), weight = vld1q_s16(weights + tap);
    sums = vmlal_high_s16(vmlal_s16(sums, vget_low_s16(value), vget_low_s16(weight)), value, weight);
  }
  return sums;
}

int16x4_t blend_four(const int16_t* row, const int32_t* first, const int16_t* weights, size_t stride) {
  int32x4_t sums[4];
  for (size_t i = 0; i < 4; ++i) sums[i] = partial_sums(row + first[i], weights + i * stride, stride);
  const int32x4_t totals = vpaddq_s32(vpaddq_s32(sums[0], sums[1]), vpaddq_s32(sums[2], sums[3]));
  return vmovn_s32(vrshrq_n_s32(totals, column_shift));
}

void blend_columns(const int16_t* row, const int32_t* first, const int16_t* weights, size_t stride, int count,
                   uint8_t* out) {
  int x = 0;
  for (; x + 8 <= count; x += 8, weights += 8 * stride) {
    const int16x4_t left = blend_four(row, first + x, weights, stride);
    const int16x4_t right = blend_four(row, first + x + 4, weights + 4 * stride, stride);
    vst1_u8(out + x, vqmovun_s16(vcombine_s16(left, right)));
  }
  portable_kernels.blend_columns(row, first + x, weights, stride, count - x, out + x);
}

}  // namespace

const RowKernels neon_kernels{split_rgb, convert_yuv, blend_rows, blend_columns};

}  // namespace clipfeed::pixels
#endif
