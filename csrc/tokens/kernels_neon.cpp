#include "tokens/kernels.h"

#ifdef CLIPFEED_ARM

#include <arm_neon.h>

#include <array>

namespace clipfeed::tokens {
namespace {

using Vector = uint32x4_t;
constexpr size_t width = 4;

template <int bit_count>
Vector rotate_left(Vector v) {
  return vsriq_n_u32(vshlq_n_u32(v, bit_count), v, 32 - bit_count);
}

// For each set of lanes, the numbers of their bytes in order.
constexpr auto chosen_bytes = [] {
  std::array<std::array<uint8_t, 16>, 1 << width> table{};
  for (size_t bits = 0; bits < table.size(); ++bits) {
    for (uint8_t byte = 0, count = 0; byte < 16; ++byte) {
      if (bits >> byte / 4 & 1) table[bits][count++] = byte;
    }
  }
  return table;
}();

// Stores a whole vector that starts with the lanes in `mask`, and returns how many those are.
size_t store_chosen(Token* out, Vector values, Vector mask) {
  // One sum gives both the set of lanes (low four bits) and its size (the rest).
  static constexpr uint32_t weights[width] = {16 + 1, 16 + 2, 16 + 4, 16 + 8};
  const uint32_t sum = vaddvq_u32(vandq_u32(mask, vld1q_u32(weights)));
  const uint8x16_t chosen = vqtbl1q_u8(vreinterpretq_u8_u32(values), vld1q_u8(chosen_bytes[sum % 16].data()));
  vst1q_s32(out, vreinterpretq_s32_u8(chosen));
  return sum / 16;
}

void twist(uint32_t* state, uint32_t* words) {
  for (size_t i = 0; i < mt::state_words; i += width) {
    Vector y = vbslq_u32(vdupq_n_u32(mt::upper_bit), vld1q_u32(state + i), vld1q_u32(state + i + 1));
    const Vector matrix = vandq_u32(vtstq_u32(y, vdupq_n_u32(1)), vdupq_n_u32(mt::twist_matrix));
    y = veorq_u32(veorq_u32(vshrq_n_u32(y, 1), matrix), vld1q_u32(state + i + mt::middle_word));
    vst1q_u32(state + i, y);
    vst1q_u32(state + i + mt::state_words, y);
    y = veorq_u32(y, vshrq_n_u32(y, 11));
    y = veorq_u32(y, vandq_u32(vshlq_n_u32(y, 7), vdupq_n_u32(mt::temper_b)));
    y = veorq_u32(y, vandq_u32(vshlq_n_u32(y, 15), vdupq_n_u32(mt::temper_c)));
    vst1q_u32(words + i, veorq_u32(y, vshrq_n_u32(y, 18)));
  }
}

size_t keep_below(const uint32_t* words, size_t count, int shift, uint32_t bound, Token* out) {
  size_t i = 0, kept = 0;
  for (; i + width <= count; i += width) {
    const Vector values = vshlq_u32(vld1q_u32(words + i), vdupq_n_s32(-shift));
    kept += store_chosen(out + kept, values, vcltq_u32(values, vdupq_n_u32(bound)));
  }
  return kept + portable_kernels.keep_below(words + i, count - i, shift, bound, out + kept);
}

size_t find(const Token* tokens, size_t count, Token id) {
  size_t i = 0;
  while (i + width <= count && !vmaxvq_u32(vceqq_s32(vld1q_s32(tokens + i), vdupq_n_s32(id)))) i += width;
  return i + portable_kernels.find(tokens + i, count - i, id);
}

// Four of the eight generators.
struct HalfLanes {
  Vector a, b, c, d;

  HalfLanes(const Lanes& lanes, size_t first)
      : a(vld1q_u32(lanes.words[0] + first)),
        b(vld1q_u32(lanes.words[1] + first)),
        c(vld1q_u32(lanes.words[2] + first)),
        d(vld1q_u32(lanes.words[3] + first)) {}

  size_t draw(uint32_t bound, Vector fair, Token* out) {
    const Vector words = vaddq_u32(rotate_left<7>(vaddq_u32(a, d)), a);
    const Vector carry = vshlq_n_u32(b, 9);
    c = veorq_u32(c, a);
    d = veorq_u32(d, b);
    b = veorq_u32(b, c);
    a = veorq_u32(a, d);
    c = veorq_u32(c, carry);
    d = rotate_left<11>(d);
    const Vector left = vreinterpretq_u32_u64(vmull_n_u32(vget_low_u32(words), bound));
    const Vector right = vreinterpretq_u32_u64(vmull_high_n_u32(words, bound));
    return store_chosen(out, vuzp2q_u32(left, right), vcgeq_u32(vuzp1q_u32(left, right), fair));
  }
};

void draw_below(Lanes lanes, uint32_t bound, Token* out, size_t count) {
  HalfLanes first(lanes, 0), second(lanes, width);
  const Vector fair = vdupq_n_u32(lowest_fair(bound));
  for (size_t kept = 0; kept < count;) {
    kept += first.draw(bound, fair, out + kept);
    kept += second.draw(bound, fair, out + kept);
  }
}

// Turns each 16-bit number below 100 into its two digits.
Vector two_digits(Vector numbers) {
  const uint16x8_t v = vreinterpretq_u16_u32(numbers);
  const uint16x8_t tens = vshrq_n_u16(vmulq_n_u16(v, 103), 10);
  return vreinterpretq_u32_u16(vmlsq_n_u16(vshlq_n_u16(v, 8), tens, 10 * 256 - 1));
}

char* store_pair(char* out, Vector text, size_t pair) {
  const auto& bytes = kept_bytes[pair];
  vst1q_u8(reinterpret_cast<uint8_t*>(out), vqtbl1q_u8(vreinterpretq_u8_u32(text), vld1q_u8(bytes.data())));
  return out + bytes[15];
}

char* print(const Token* ids, size_t count, char* out) {
  size_t i = 0;
  for (; i + width <= count; i += width) {
    const Vector v = vreinterpretq_u32_s32(vld1q_s32(ids + i));
    if (vmaxvq_u32(v) >= six_digits) break;
    // Dividing by multiplication: v = 10000 * high + 100 * middle + low.
    const Vector high = vshrq_n_u32(vmulq_n_u32(vsraq_n_u32(vdupq_n_u32(1), v, 4), 53687), 25);
    const Vector rest = vmlsq_n_u32(v, high, 10000);
    const Vector middle = vshrq_n_u32(vmulq_n_u32(rest, 5243), 19);
    const Vector low = vmlsq_n_u32(rest, middle, 100);
    const Vector front =
        vorrq_u32(two_digits(vsliq_n_u32(high, middle, 16)), vdupq_n_u32(0x30303030));  // "0000"
    const Vector back = vorrq_u32(two_digits(low), vdupq_n_u32(0x2c3030));              // "00,"

    Vector more = vdupq_n_u32(0);  // digits beyond the first
    for (const uint32_t nines : {9, 99, 999, 9999, 99999})
      more = vsubq_u32(more, vcgtq_u32(v, vdupq_n_u32(nines)));
    out = store_pair(out, vzip1q_u32(front, back), vgetq_lane_u32(more, 0) + 6 * vgetq_lane_u32(more, 1));
    out = store_pair(out, vzip2q_u32(front, back), vgetq_lane_u32(more, 2) + 6 * vgetq_lane_u32(more, 3));
  }
  return portable_kernels.print(ids + i, count - i, out);
}

}  // namespace

const Kernels neon_kernels{twist, keep_below, find, draw_below, print};

}  // namespace clipfeed::tokens

#endif
