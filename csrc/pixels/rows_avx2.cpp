#include "pixels/rows.h"
#include "platform/isa.h"

#ifdef CLIPFEED_X86
#include <immintrin.h>

#include <cstring>

namespace clipfeed::pixels {
namespace {

CLIPFEED_AVX2 __m256i load(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
CLIPFEED_AVX2 __m128i load_half(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
CLIPFEED_AVX2 __m256i load_halves(const void* low, const void* high) {
  return _mm256_inserti128_si256(_mm256_castsi128_si256(load_half(low)), load_half(high), 1);
}
CLIPFEED_AVX2 void store(void* to, __m256i value) { _mm256_storeu_si256(static_cast<__m256i*>(to), value); }

// For each channel and each third of 16 RGB pixels: which of its bytes go where.
constexpr auto rgb_shuffles = [] {
  std::array<std::array<std::array<int8_t, 32>, 3>, 3> shuffles{};
  for (int channel = 0; channel < 3; ++channel) {
    for (int third = 0; third < 3; ++third) {
      for (int i = 0; i < 32; ++i) {
        const int byte = 3 * (i % 16) + channel;
        shuffles[channel][third][i] = static_cast<int8_t>(byte / 16 == third ? byte % 16 : -1);
      }
    }
  }
  return shuffles;
}();

CLIPFEED_AVX2 void split_rgb(const uint8_t* rgb, int count, Planes out) {
  if (count < block) return portable_kernels.split_rgb(rgb, count, out);
  for (int next = 0; next < count; next += block) {
    const int x = next + block > count ? count - block : next;  // the last block overlaps the one before
    const uint8_t* from = rgb + 3 * x;
    const __m256i a = load_halves(from, from + 48), b = load_halves(from + 16, from + 64),
                  c = load_halves(from + 32, from + 80);
    for (int channel = 0; channel < 3; ++channel) {
      const auto& shuffles = rgb_shuffles[channel];
      const __m256i most = _mm256_or_si256(_mm256_shuffle_epi8(a, load(&shuffles[0])),
                                           _mm256_shuffle_epi8(b, load(&shuffles[1])));
      store(out[channel] + x, _mm256_or_si256(most, _mm256_shuffle_epi8(c, load(&shuffles[2]))));
    }
  }
}

CLIPFEED_AVX2 __m256i centre(__m256i values, __m256i offset) {
  return _mm256_sub_epi16(_mm256_slli_epi16(values, 3), offset);
}

// Adds each chroma term to its two pixels, which arrive as the even and the odd ones.
CLIPFEED_AVX2 void store_channel(uint8_t* to, __m256i even, __m256i odd, __m256i chroma) {
  const __m256i weave = _mm256_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15,  //
                                         0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
  store(to, _mm256_shuffle_epi8(
                _mm256_packus_epi16(_mm256_add_epi16(even, chroma), _mm256_add_epi16(odd, chroma)), weave));
}

CLIPFEED_AVX2 void convert_yuv(const uint8_t* y, const uint8_t* u, const uint8_t* v, const YuvMatrix& m,
                               int count, Planes out) {
  const __m256i black = _mm256_set1_epi16(m.luma_offset), grey = _mm256_set1_epi16(chroma_offset);
  const __m256i luma = _mm256_set1_epi16(m.luma), red_v = _mm256_set1_epi16(m.red_v),
                blue_u = _mm256_set1_epi16(m.blue_u);
  const __m256i green_u = _mm256_set1_epi16(m.green_u), green_v = _mm256_set1_epi16(m.green_v);
  const int done = count < block ? 0 : count / 2 * 2;
  for (int next = 0; next < done; next += block) {
    const int x = next + block > done ? done - block : next;
    const __m256i pairs = load(y + x);
    const __m256i even =
        _mm256_mulhi_epi16(centre(_mm256_and_si256(pairs, _mm256_set1_epi16(255)), black), luma);
    const __m256i odd = _mm256_mulhi_epi16(centre(_mm256_srli_epi16(pairs, 8), black), luma);
    const __m256i blue = centre(_mm256_cvtepu8_epi16(load_half(u + x / 2)), grey);
    const __m256i red = centre(_mm256_cvtepu8_epi16(load_half(v + x / 2)), grey);
    store_channel(out[0] + x, even, odd, _mm256_mulhi_epi16(red, red_v));
    store_channel(out[1] + x, even, odd,
                  _mm256_add_epi16(_mm256_mulhi_epi16(blue, green_u), _mm256_mulhi_epi16(red, green_v)));
    store_channel(out[2] + x, even, odd, _mm256_mulhi_epi16(blue, blue_u));
  }
  if (done == count) return;
  portable_kernels.convert_yuv(y + done, u + done / 2, v + done / 2, m, count - done,
                               {out[0] + done, out[1] + done, out[2] + done});
}

CLIPFEED_AVX2 __m256i narrow(__m256i low, __m256i high, int shift) {
  return _mm256_packs_epi32(_mm256_srai_epi32(low, shift), _mm256_srai_epi32(high, shift));
}

CLIPFEED_AVX2 void blend_rows(const uint8_t* const* rows, const int16_t* weights, int taps, int count,
                              int16_t* out) {
  const __m256i zero = _mm256_setzero_si256();
  for (int x = 0; x < count; x += block) {
    __m256i a = zero, b = zero, c = zero, d = zero;
    for (int tap = 0; tap < taps; tap += 2) {
      int32_t two_weights;
      std::memcpy(&two_weights, weights + tap, sizeof two_weights);
      const __m256i weight = _mm256_set1_epi32(two_weights), upper = load(rows[tap] + x),
                    lower = load(rows[tap + 1] + x);
      const __m256i left = _mm256_unpacklo_epi8(upper, lower), right = _mm256_unpackhi_epi8(upper, lower);
      a = _mm256_add_epi32(a, _mm256_madd_epi16(_mm256_unpacklo_epi8(left, zero), weight));
      b = _mm256_add_epi32(b, _mm256_madd_epi16(_mm256_unpackhi_epi8(left, zero), weight));
      c = _mm256_add_epi32(c, _mm256_madd_epi16(_mm256_unpacklo_epi8(right, zero), weight));
      d = _mm256_add_epi32(d, _mm256_madd_epi16(_mm256_unpackhi_epi8(right, zero), weight));
    }
    const __m256i left = narrow(a, b, row_shift), right = narrow(c, d, row_shift);
    store(out + x, _mm256_permute2x128_si256(left, right, 0x20));
    store(out + x + 16, _mm256_permute2x128_si256(left, right, 0x31));
  }
}

// Four partial sums each for two neighbouring outputs.
CLIPFEED_AVX2 __m256i blend_two(const int16_t* row, const int32_t* first, const int16_t* weights,
                                size_t stride) {
  const int16_t *left = row + first[0], *right = row + first[1];
  if (stride == tap_multiple) return _mm256_madd_epi16(load_halves(left, right), load(weights));
  __m256i sums = _mm256_setzero_si256();
  for (size_t tap = 0; tap < stride; tap += tap_multiple) {
    sums = _mm256_add_epi32(sums, _mm256_madd_epi16(load_halves(left + tap, right + tap),
                                                    load_halves(weights + tap, weights + stride + tap)));
  }
  return sums;
}

// A stride that is known when compiling unrolls the loop over the taps.
template <size_t known_stride>
CLIPFEED_AVX2 void blend_eights(const int16_t* row, const int32_t* first, const int16_t* weights,
                                size_t any_stride, int count, uint8_t* out) {
  const size_t stride = known_stride ? known_stride : any_stride;
  const __m256i half = _mm256_set1_epi32(1 << (column_shift - 1));
  for (int x = 0; x < count; x += 8, weights += 8 * stride) {
    __m256i pairs[4];
    for (size_t i = 0; i < 4; ++i)
      pairs[i] = blend_two(row, first + x + 2 * i, weights + 2 * i * stride, stride);
    const __m256i sums =
        _mm256_hadd_epi32(_mm256_hadd_epi32(pairs[0], pairs[1]), _mm256_hadd_epi32(pairs[2], pairs[3]));
    const __m256i levels =
        _mm256_srai_epi32(_mm256_add_epi32(sums, half), column_shift);  // even outputs, then odd
    const __m128i words =
        _mm_or_si128(_mm256_castsi256_si128(levels), _mm_slli_epi32(_mm256_extracti128_si256(levels, 1), 16));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(out + x), _mm_packus_epi16(words, words));
  }
}

void blend_columns(const int16_t* row, const int32_t* first, const int16_t* weights, size_t stride, int count,
                   uint8_t* out) {
  const int done = count / 8 * 8;
  (stride == 8    ? blend_eights<8>
   : stride == 16 ? blend_eights<16>
                  : blend_eights<0>)(row, first, weights, stride, done, out);
  portable_kernels.blend_columns(row, first + done, weights + stride * done, stride, count - done,
                                 out + done);
}

}  // namespace

const RowKernels avx2_kernels{split_rgb, convert_yuv, blend_rows, blend_columns};

}  // namespace clipfeed::pixels
#endif
