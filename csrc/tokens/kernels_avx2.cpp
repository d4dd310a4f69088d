#include "tokens/kernels.h"

#ifdef CLIPFEED_X86

#include <immintrin.h>

#include <array>
#include <bit>

namespace clipfeed::tokens {
namespace {

using Vector = __m256i;
constexpr size_t width = 8;

CLIPFEED_AVX2 Vector load(const void* from) { return _mm256_loadu_si256(static_cast<const Vector*>(from)); }
CLIPFEED_AVX2 void store(void* to, Vector v) { _mm256_storeu_si256(static_cast<Vector*>(to), v); }
CLIPFEED_AVX2 Vector splat(uint32_t value) { return _mm256_set1_epi32(static_cast<int>(value)); }
CLIPFEED_AVX2 unsigned lane_bits(Vector mask) { return _mm256_movemask_ps(_mm256_castsi256_ps(mask)); }
CLIPFEED_AVX2 Vector at_most(Vector a, Vector b) { return _mm256_cmpeq_epi32(_mm256_min_epu32(a, b), a); }

template <int bit_count>
CLIPFEED_AVX2 Vector rotate_left(Vector v) {
  return _mm256_or_si256(_mm256_slli_epi32(v, bit_count), _mm256_srli_epi32(v, 32 - bit_count));
}

// For each set of lanes, their numbers in order.
constexpr auto chosen_lanes = [] {
  std::array<std::array<uint8_t, width>, 1 << width> table{};
  for (size_t bits = 0; bits < table.size(); ++bits) {
    for (uint8_t lane = 0, count = 0; lane < width; ++lane) {
      if (bits >> lane & 1) table[bits][count++] = lane;
    }
  }
  return table;
}();

// Stores a whole vector that starts with the lanes in `mask`, and returns how many those are.
CLIPFEED_AVX2 size_t store_chosen(Token* out, Vector values, Vector mask) {
  const unsigned bits = lane_bits(mask);
  const __m128i lanes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(chosen_lanes[bits].data()));
  store(out, _mm256_permutevar8x32_epi32(values, _mm256_cvtepu8_epi32(lanes)));
  return std::popcount(bits);
}

CLIPFEED_AVX2 void twist(uint32_t* state, uint32_t* words) {
  const Vector upper = splat(mt::upper_bit);
  for (size_t i = 0; i < mt::state_words; i += width) {
    const Vector next = load(state + i + 1);
    Vector y = _mm256_or_si256(_mm256_and_si256(upper, load(state + i)), _mm256_andnot_si256(upper, next));
    const Vector matrix = _mm256_sign_epi32(splat(mt::twist_matrix), _mm256_and_si256(next, splat(1)));
    y = _mm256_xor_si256(_mm256_xor_si256(_mm256_srli_epi32(y, 1), matrix),
                         load(state + i + mt::middle_word));
    store(state + i, y);
    store(state + i + mt::state_words, y);
    y = _mm256_xor_si256(y, _mm256_srli_epi32(y, 11));
    y = _mm256_xor_si256(y, _mm256_and_si256(_mm256_slli_epi32(y, 7), splat(mt::temper_b)));
    y = _mm256_xor_si256(y, _mm256_and_si256(_mm256_slli_epi32(y, 15), splat(mt::temper_c)));
    store(words + i, _mm256_xor_si256(y, _mm256_srli_epi32(y, 18)));
  }
}

CLIPFEED_AVX2 size_t keep_below(const uint32_t* words, size_t count, int shift, uint32_t bound, Token* out) {
  const Vector shifts = splat(shift), highest = splat(bound - 1);
  size_t i = 0, kept = 0;
  for (; i + width <= count; i += width) {
    const Vector values = _mm256_srlv_epi32(load(words + i), shifts);
    kept += store_chosen(out + kept, values, at_most(values, highest));
  }
  return kept + portable_kernels.keep_below(words + i, count - i, shift, bound, out + kept);
}

CLIPFEED_AVX2 size_t find(const Token* tokens, size_t count, Token id) {
  const Vector wanted = splat(id);
  size_t i = 0;
  while (i + width <= count && !lane_bits(_mm256_cmpeq_epi32(load(tokens + i), wanted))) i += width;
  return i + portable_kernels.find(tokens + i, count - i, id);
}

CLIPFEED_AVX2 void draw_below(Lanes lanes, uint32_t bound, Token* out, size_t count) {
  Vector a = load(lanes.words[0]), b = load(lanes.words[1]);
  Vector c = load(lanes.words[2]), d = load(lanes.words[3]);
  const Vector factor = splat(bound), fair = splat(lowest_fair(bound));
  for (size_t kept = 0; kept < count;) {
    const Vector words = _mm256_add_epi32(rotate_left<7>(_mm256_add_epi32(a, d)), a);
    const Vector carry = _mm256_slli_epi32(b, 9);
    c = _mm256_xor_si256(c, a);
    d = _mm256_xor_si256(d, b);
    b = _mm256_xor_si256(b, c);
    a = _mm256_xor_si256(a, d);
    c = _mm256_xor_si256(c, carry);
    d = rotate_left<11>(d);
    const Vector even = _mm256_mul_epu32(words, factor);
    const Vector odd = _mm256_mul_epu32(_mm256_srli_epi64(words, 32), factor);
    const Vector high = _mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0b10101010);
    const Vector low = _mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0b10101010);
    kept += store_chosen(out + kept, high, at_most(fair, low));
  }
}

// Turns each 16-bit number below 100 into its two digits.
CLIPFEED_AVX2 Vector two_digits(Vector v) {
  const Vector tens = _mm256_mulhi_epu16(v, _mm256_set1_epi16(6554));
  const Vector units = _mm256_sub_epi16(v, _mm256_maddubs_epi16(tens, _mm256_set1_epi16(10)));
  return _mm256_or_si256(tens, _mm256_slli_epi16(units, 8));
}

CLIPFEED_AVX2 char* store_pair(char* out, __m128i text, size_t pair) {
  const auto& bytes = kept_bytes[pair];
  const size_t size = bytes[15];
  const __m128i order = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes.data()));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm_shuffle_epi8(text, order));
  return out + size;
}

CLIPFEED_AVX2 char* print(const Token* ids, size_t count, char* out) {
  char* const start = out;
  Vector highest = _mm256_setzero_si256();
  size_t i = 0;
  for (; i + width <= count; i += width) {
    const Vector v = load(ids + i);
    highest = _mm256_max_epu32(highest, v);
    // Dividing by multiplication, in 16 bits: v = 10000 * high + 100 * middle + low.
    const Vector sixteenths = _mm256_add_epi32(_mm256_srli_epi32(v, 4), splat(1));
    const Vector high = _mm256_srli_epi16(_mm256_mulhi_epu16(sixteenths, splat(53687)), 9);
    const Vector rest = _mm256_sub_epi32(v, _mm256_madd_epi16(high, splat(10000)));
    const Vector middle = _mm256_srli_epi16(_mm256_mulhi_epu16(rest, splat(5243)), 3);
    const Vector low = _mm256_sub_epi32(rest, _mm256_madd_epi16(middle, splat(100)));
    const Vector front = _mm256_or_si256(two_digits(_mm256_or_si256(high, _mm256_slli_epi32(middle, 16))),
                                         splat(0x30303030));                // "0000"
    const Vector back = _mm256_or_si256(two_digits(low), splat(0x2c3030));  // "00,"
    const Vector first = _mm256_unpacklo_epi32(front, back), second = _mm256_unpackhi_epi32(front, back);

    Vector more = _mm256_setzero_si256();  // digits beyond the first
    for (const uint32_t nines : {9, 99, 999, 9999, 99999}) {
      more = _mm256_sub_epi32(more, _mm256_cmpgt_epi32(v, splat(nines)));
    }
    const Vector pairs = _mm256_madd_epi16(_mm256_packs_epi32(more, more), splat(6 << 16 | 1));
    const uint64_t left = _mm256_extract_epi64(pairs, 0), right = _mm256_extract_epi64(pairs, 2);
    out = store_pair(out, _mm256_castsi256_si128(first), left & 0xffffffff);
    out = store_pair(out, _mm256_castsi256_si128(second), left >> 32);
    out = store_pair(out, _mm256_extracti128_si256(first, 1), right & 0xffffffff);
    out = store_pair(out, _mm256_extracti128_si256(second, 1), right >> 32);
  }
  // Starting over in this rare case keeps a branch out of the loop.
  if (lane_bits(at_most(splat(six_digits), highest))) return portable_kernels.print(ids, count, start);
  return portable_kernels.print(ids + i, count - i, out);
}

}  // namespace

const Kernels avx2_kernels{twist, keep_below, find, draw_below, print};

}  // namespace clipfeed::tokens

#endif
