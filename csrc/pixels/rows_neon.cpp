#include "pixels/rows.h"
#include "platform/isa.h"

#ifdef CLIPFEED_ARM
#include <arm_neon.h>

namespace clipfeed::pixels {
namespace {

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

uint16x8_t add_share(uint16x8_t sum, uint16x8_t values, uint16_t weight) {
  const uint32x4_t low = vmull_n_u16(vget_low_u16(values), weight), high = vmull_high_n_u16(values, weight);
  return vaddq_u16(sum, vuzp2q_u16(vreinterpretq_u16_u32(low), vreinterpretq_u16_u32(high)));
}

void blend_rows(const uint8_t* const* rows, const uint16_t* weights, int taps, int count, uint16_t* out) {
  if (count < 16 || taps > most_rough_taps)
    return portable_kernels.blend_rows(rows, weights, taps, count, out);
  for (int next = 0; next < count; next += 16) {
    const int x = next + 16 > count ? count - 16 : next;  // the last step overlaps the one before
    uint16x8_t left = vdupq_n_u16(static_cast<uint16_t>(taps / 2)), right = left;
    for (int tap = 0; tap < taps; ++tap) {
      const uint8x16_t bytes = vld1q_u8(rows[tap] + x);
      left = add_share(left, vshll_n_u8(vget_low_u8(bytes), 8), weights[tap]);
      right = add_share(right, vshll_high_n_u8(bytes, 8), weights[tap]);
    }
    vst1q_u16(out + x, left);
    vst1q_u16(out + x + 8, right);
  }
}

// Three perfect shuffles transpose eight rows of eight.
void shuffle(const uint16x8_t (&from)[8], uint16x8_t (&to)[8]) {
  for (int i = 0; i < 4; ++i) {
    to[2 * i] = vzip1q_u16(from[i], from[i + 4]);
    to[2 * i + 1] = vzip2q_u16(from[i], from[i + 4]);
  }
}

void transpose(const uint16_t* from, Strides from_strides, uint16_t* to, Strides to_strides, size_t squares) {
  for (; squares > 0; --squares, from += from_strides.square, to += to_strides.square) {
    for (size_t quarter = 0; quarter < 4; ++quarter) {
      const size_t x = quarter % 2 * 8, y = quarter / 2 * 8;
      uint16x8_t a[8], b[8];
      for (size_t i = 0; i < 8; ++i) a[i] = vld1q_u16(from + (y + i) * from_strides.row + x);
      shuffle(a, b);
      shuffle(b, a);
      shuffle(a, b);
      for (size_t i = 0; i < 8; ++i) vst1q_u16(to + (x + i) * to_strides.row + y, b[i]);
    }
  }
}

void blend_columns(const uint16_t* columns, size_t pixel_step, size_t channel_step, const Filter& filter,
                   uint16_t* out, size_t out_step) {
  if (filter.most_taps > most_rough_taps)
    return portable_kernels.blend_columns(columns, pixel_step, channel_step, filter, out, out_step);
  for (int x = 0; x < filter.count; ++x) {
    const uint16_t* weights = filter.weights_of(x);
    const int taps = filter.taps[x];
    for (size_t part = 0; part < 6; ++part) {  // each half of each channel's column
      const size_t channel = part / 2, half = part % 2 * 8;
      const uint16_t* from = columns + filter.first[x] * pixel_step + channel * channel_step + half;
      uint16x8_t sum = vdupq_n_u16(static_cast<uint16_t>(taps / 2 + 128));
      for (int tap = 0; tap < taps; ++tap)
        sum = add_share(sum, vld1q_u16(from + tap * pixel_step), weights[tap]);
      uint16_t* to = out + x / 2 * band + channel * out_step + half;
      const uint16x8_t level = vshrq_n_u16(sum, 8);
      vst1q_u16(to, x % 2 ? vsliq_n_u16(vld1q_u16(to), level, 8) : level);
    }
  }
}

// Eight sums of products.
struct Sums {
  int32x4_t low = vdupq_n_s32(0), high = low;

  void add(int16x8_t values, int16_t weight) {
    low = vmlal_n_s16(low, vget_low_s16(values), weight);
    high = vmlal_high_n_s16(high, values, weight);
  }
  uint8x8_t levels(int shift) const {
    const int32x4_t right = vdupq_n_s32(-shift);
    return vqmovun_s16(vqmovn_high_s32(vqmovn_s32(vrshlq_s32(low, right)), vrshlq_s32(high, right)));
  }
};

void filter_rows(const uint8_t* const* rows, const SignedFilter& filter, int y, int count, uint8_t* out) {
  if (count < 16) return portable_kernels.filter_rows(rows, filter, y, count, out);
  const int16_t* weights = filter.weights_of(y);
  const int taps = filter.taps[y], shift = filter.shift;
  for (int next = 0; next < count; next += 16) {
    const int x = next + 16 > count ? count - 16 : next;
    Sums left, right;
    for (int tap = 0; tap < taps; ++tap) {
      const uint8x16_t bytes = vld1q_u8(rows[tap] + x);
      left.add(vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(bytes))), weights[tap]);
      right.add(vreinterpretq_s16_u16(vmovl_high_u8(bytes)), weights[tap]);
    }
    vst1q_u8(out + x, vcombine_u8(left.levels(shift), right.levels(shift)));
  }
}

void spread_pairs(const Band& rows, size_t plane, Range pixels, int width, int16_t* out) {
  int x = pixels.begin;
  for (; x < pixels.end && x + 8 <= width; x += 8, out += 4 * pair_step) {
    for (size_t y = 0; y < band; y += 4) {
      uint32x4_t pairs[3][4];  // four of each channel and row
      for (size_t i = 0; i < 4; ++i) {
        const uint8_t* row = rows[y + i] + (plane ? x : 3 * x);
        const uint8x8x3_t rgb =
            plane ? uint8x8x3_t{{vld1_u8(row), vld1_u8(row + plane), vld1_u8(row + 2 * plane)}}
                  : vld3_u8(row);
        for (size_t channel = 0; channel < 3; ++channel)
          pairs[channel][i] = vreinterpretq_u32_u16(vmovl_u8(rgb.val[channel]));
      }
      for (size_t channel = 0; channel < 3; ++channel) {
        const uint32x4x2_t a = vzipq_u32(pairs[channel][0], pairs[channel][2]);
        const uint32x4x2_t b = vzipq_u32(pairs[channel][1], pairs[channel][3]);
        for (size_t i = 0; i < 4; ++i) {
          const uint32x4_t column = vzipq_u32(a.val[i / 2], b.val[i / 2]).val[i % 2];
          vst1q_s16(out + i * pair_step + 2 * (channel * band + y), vreinterpretq_s16_u32(column));
        }
      }
    }
  }
  portable_kernels.spread_pairs(rows, plane, {x, pixels.end}, width, out);
}

void filter_columns(const int16_t* pairs, int left, const SignedFilter& filter, Range outputs, uint16_t* out,
                    size_t out_step) {
  for (int x = outputs.begin; x < outputs.end; ++x) {
    const int16_t *weights = filter.weights_of(x), *from = pairs + (filter.first[x] - left) / 2 * pair_step;
    Sums sums[6];  // each half of each channel's column
    for (int tap = 0, taps = filter.taps[x]; tap < taps; tap += 2, from += pair_step) {
      for (size_t part = 0; part < 6; ++part) {
        const int16x8x2_t values = vld2q_s16(from + part * band);
        sums[part].add(values.val[0], weights[tap]);
        sums[part].add(values.val[1], weights[tap + 1]);
      }
    }
    for (size_t part = 0; part < 6; ++part) {
      uint16_t* to = out + x / 2 * band + part / 2 * out_step + part % 2 * 8;
      const uint16x8_t level = vmovl_u8(sums[part].levels(filter.shift));
      vst1q_u16(to, x % 2 ? vsliq_n_u16(vld1q_u16(to), level, 8) : level);
    }
  }
}

}  // namespace

const RowKernels neon_kernels{convert_yuv, blend_rows,   transpose,     blend_columns,
                              filter_rows, spread_pairs, filter_columns};

}  // namespace clipfeed::pixels
#endif
