#include "pixels/rows.h"
#include "platform/isa.h"
#include "platform/prefetch.h"

#ifdef CLIPFEED_X86
#include <immintrin.h>

#include <algorithm>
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

CLIPFEED_AVX2 __m256i centre(__m256i values, __m256i offset) {
  return _mm256_sub_epi16(_mm256_slli_epi16(values, 3), offset);
}

// Clamps the even and the odd values to bytes, and puts them in order.
CLIPFEED_AVX2 __m256i weave(__m256i even, __m256i odd) {
  const __m256i order = _mm256_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15,  //
                                         0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
  return _mm256_shuffle_epi8(_mm256_packus_epi16(even, odd), order);
}

// Adds each chroma term to its two pixels.
CLIPFEED_AVX2 void store_channel(uint8_t* to, __m256i even, __m256i odd, __m256i chroma) {
  store(to, weave(_mm256_add_epi16(even, chroma), _mm256_add_epi16(odd, chroma)));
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

CLIPFEED_AVX2 __m256i spread(int value) { return _mm256_set1_epi16(static_cast<int16_t>(value)); }

CLIPFEED_AVX2 __m256i add_share(__m256i sum, __m256i values, __m256i weight) {
  return _mm256_add_epi16(sum, _mm256_mulhi_epu16(values, weight));
}

CLIPFEED_AVX2 void blend_rows(const uint8_t* const* rows, const uint16_t* weights, int taps, int count,
                              uint16_t* out) {
  constexpr int step = 4 * block;  // two cache lines
  if (count < step || taps > most_rough_taps)
    return portable_kernels.blend_rows(rows, weights, taps, count, out);
  __m256i spread_weights[most_rough_taps];
  for (int tap = 0; tap < taps; ++tap) spread_weights[tap] = spread(weights[tap]);
  const __m256i zero = _mm256_setzero_si256(), start = spread(taps / 2);
  // The rows that the next output adds probably lie as far below these as they are many.
  const ptrdiff_t ahead = taps > 1 ? (rows[taps - 1] - rows[taps - 2]) * ((taps + 1) / 2) : 0;
  for (int next = 0; next < count; next += step) {
    const int x = next + step > count ? count - step : next;  // the last step overlaps the one before
    __m256i low[4] = {start, start, start, start}, high[4] = {start, start, start, start};
    for (int tap = 0; tap < taps; ++tap) {
      const uint8_t* from = rows[tap] + x;
      const intptr_t later = reinterpret_cast<intptr_t>(from) + ahead;
      prefetch(reinterpret_cast<const void*>(later));
      prefetch(reinterpret_cast<const void*>(later + step / 2));
      for (int i = 0; i < 4; ++i) {
        const __m256i values = load(from + i * block);
        low[i] = add_share(low[i], _mm256_unpacklo_epi8(zero, values), spread_weights[tap]);
        high[i] = add_share(high[i], _mm256_unpackhi_epi8(zero, values), spread_weights[tap]);
      }
    }
    for (int i = 0; i < 4; ++i) {
      store(out + x + i * block, _mm256_permute2x128_si256(low[i], high[i], 0x20));
      store(out + x + i * block + block / 2, _mm256_permute2x128_si256(low[i], high[i], 0x31));
    }
  }
}

// Three perfect shuffles transpose eight rows of eight, in each half of the vectors.
CLIPFEED_AVX2 void shuffle(const __m256i (&from)[8], __m256i (&to)[8]) {
  for (int i = 0; i < 4; ++i) {
    to[2 * i] = _mm256_unpacklo_epi16(from[i], from[i + 4]);
    to[2 * i + 1] = _mm256_unpackhi_epi16(from[i], from[i + 4]);
  }
}

CLIPFEED_AVX2 void transpose(const uint16_t* from, Strides from_strides, uint16_t* to, Strides to_strides,
                             size_t squares) {
  for (; squares > 0; --squares, from += from_strides.square, to += to_strides.square) {
    for (size_t x = 0; x < band; x += 8) {
      __m256i a[8], b[8];
      for (size_t y = 0; y < 8; ++y)
        a[y] = load_halves(from + y * from_strides.row + x, from + (y + 8) * from_strides.row + x);
      shuffle(a, b);
      shuffle(b, a);
      shuffle(a, b);
      for (size_t i = 0; i < 8; ++i) store(to + (x + i) * to_strides.row, b[i]);
    }
  }
}

CLIPFEED_AVX2 void blend_columns(const uint16_t* columns, size_t pixel_step, size_t channel_step,
                                 const Filter& filter, uint16_t* out, size_t out_step) {
  if (filter.most_taps > most_rough_taps)
    return portable_kernels.blend_columns(columns, pixel_step, channel_step, filter, out, out_step);
  const int32_t *first = filter.first.data(), *taps = filter.taps.data();
  const uint16_t* weights = filter.weights.data();
  __m256i even[3] = {};
  for (int x = 0, count = filter.count, stride = filter.most_taps; x < count; ++x, weights += stride) {
    const __m256i start = spread(taps[x] / 2 + 128);
    __m256i sums[3] = {start, start, start};
    const uint16_t* from = columns + first[x] * pixel_step;
    for (int tap = 0, end = taps[x]; tap < end; ++tap, from += pixel_step) {
      const __m256i weight = spread(weights[tap]);
      for (size_t channel = 0; channel < 3; ++channel)
        sums[channel] = add_share(sums[channel], load(from + channel * channel_step), weight);
    }
    for (size_t channel = 0; channel < 3; ++channel) {
      even[channel] = x % 2 ? _mm256_or_si256(even[channel], _mm256_and_si256(sums[channel], spread(0xFF00)))
                            : _mm256_srli_epi16(sums[channel], 8);
      store(out + x / 2 * band + channel * out_step, even[channel]);
    }
  }
}

CLIPFEED_AVX2 __m256i spread_pair(const int16_t* weights) {
  int32_t pair;
  std::memcpy(&pair, weights, sizeof pair);
  return _mm256_set1_epi32(pair);
}

// Eight sums of products.
struct Sums {
#ifdef __GNUC__  // kept in another type than they are added in, GCC copies them in every round of a loop
  using Lanes = int32_t __attribute__((vector_size(32)));
#else
  using Lanes = __m256i;
#endif
  Lanes lanes;

  CLIPFEED_AVX2 static Sums of(int value) { return {Lanes(_mm256_set1_epi32(value))}; }
  CLIPFEED_AVX2 void add(__m256i pairs, __m256i weights) {
    lanes = Lanes(_mm256_add_epi32(__m256i(lanes), _mm256_madd_epi16(pairs, weights)));
  }
};

CLIPFEED_AVX2 __m256i narrow(const Sums& low, const Sums& high, __m256i shift) {
  return _mm256_packs_epi32(_mm256_srav_epi32(__m256i(low.lanes), shift),
                            _mm256_srav_epi32(__m256i(high.lanes), shift));
}

CLIPFEED_AVX2 void filter_rows(const uint8_t* const* rows, const SignedFilter& filter, int y, int count,
                               uint8_t* out) {
  if (count < block) return portable_kernels.filter_rows(rows, filter, y, count, out);
  const int16_t* weights = filter.weights_of(y);
  const ptrdiff_t taps = filter.taps[y];
  const Sums half = Sums::of(1 << (filter.shift - 1));
  const __m256i shift = _mm256_set1_epi32(filter.shift), low_bytes = spread(255);
  for (ptrdiff_t next = 0; next < count; next += block) {
    const ptrdiff_t x = next + block > count ? count - block : next;
    Sums even[2] = {half, half}, odd[2] = {half, half};
    ptrdiff_t tap = 0;
    do {
      const __m256i upper = load(rows[tap] + x), lower = load(rows[tap + 1] + x),
                    pair = spread_pair(weights + tap);
      const __m256i both[2] = {_mm256_unpacklo_epi16(upper, lower), _mm256_unpackhi_epi16(upper, lower)};
      for (int i = 0; i < 2; ++i) {
        even[i].add(_mm256_and_si256(both[i], low_bytes), pair);
        odd[i].add(_mm256_srli_epi16(both[i], 8), pair);
      }
    } while ((tap += 2) < taps);
    store(out + x, weave(narrow(even[0], even[1], shift), narrow(odd[0], odd[1], shift)));
  }
}

// Of eight rows, `order` makes words of four pixels of one channel: the first, third, second and fourth.
// Word i of all rows goes to `out + i * step`, its first pair as the low bytes and its second as the high.
template <int words>
CLIPFEED_AVX2 void spread_words(const uint8_t* const* rows, size_t at, __m256i order, int16_t* out,
                                size_t step) {
  __m256i in[4];
  for (int y = 0; y < 4; ++y) in[y] = _mm256_shuffle_epi8(load_halves(rows[y] + at, rows[y + 4] + at), order);
  const __m256i a = _mm256_unpacklo_epi32(in[0], in[1]), b = _mm256_unpacklo_epi32(in[2], in[3]);
  const __m256i c = _mm256_unpackhi_epi32(in[0], in[1]), d = _mm256_unpackhi_epi32(in[2], in[3]);
  const __m256i columns[4] = {_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b),
                              _mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d)};
  for (size_t i = 0; i < words; ++i) {
    store(out + i * step, _mm256_and_si256(columns[i], spread(255)));
    store(out + i * step + pair_step, _mm256_srli_epi16(columns[i], 8));
  }
}

// These two spread eight rows, and return the pixel that they stopped at.
CLIPFEED_AVX2 int spread_planes(const uint8_t* const* from, size_t plane, Range pixels, int width,
                                int16_t* out) {
  const __m256i order =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
  const uint8_t* rows[8];  // a copy, which no store can change
  for (int y = 0; y < 8; ++y) rows[y] = from[y];
  int x = pixels.begin;
  for (; x < pixels.end && x + 16 <= width; x += 16, out += 8 * pair_step) {
    for (size_t channel = 0; channel < 3; ++channel)
      spread_words<4>(rows, channel * plane + x, order, out + channel * 2 * band, 2 * pair_step);
  }
  return x;
}

CLIPFEED_AVX2 int spread_interleaved(const uint8_t* const* from, Range pixels, int width, int16_t* out) {
  const __m256i order =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11, 0, 0, 0, 0));
  const uint8_t* rows[8];
  for (int y = 0; y < 8; ++y) rows[y] = from[y];
  const ptrdiff_t end = 3 * std::min(pixels.end, width - 5);
  ptrdiff_t at = 3 * pixels.begin;
  for (; at < end; at += 12, out += 2 * pair_step) {
    spread_words<3>(rows, static_cast<size_t>(at), order, out, 2 * band);
  }
  return static_cast<int>(at / 3);
}

CLIPFEED_AVX2 void spread_pairs(const Band& rows, size_t plane, Range pixels, int width, int16_t* out) {
  int x = 0;
  for (size_t y = 0; y < band; y += 8) {
    x = plane ? spread_planes(&rows[y], plane, pixels, width, out + 2 * y)
              : spread_interleaved(&rows[y], pixels, width, out + 2 * y);
  }
  portable_kernels.spread_pairs(rows, plane, {x, pixels.end}, width,
                                out + (x - pixels.begin) / 2 * pair_step);
}

CLIPFEED_AVX2 void filter_columns(const int16_t* pairs, int left, const SignedFilter& filter, Range outputs,
                                  uint16_t* out, size_t out_step) {
  const Sums half = Sums::of(1 << (filter.shift - 1));
  const __m256i shift = _mm256_set1_epi32(filter.shift);
  const int32_t *first = filter.first.data(), *taps = filter.taps.data();
  const int16_t* weights = filter.weights_of(outputs.begin);
  out += outputs.begin / 2 * band;
  __m256i even[3] = {};
  for (ptrdiff_t x = outputs.begin, stride = filter.most_taps; x < outputs.end; ++x, weights += stride) {
    const int16_t *from = pairs + (first[x] - left) * (pair_step / 2), *next = weights,
                  *end = weights + taps[x];
    Sums sums[6] = {half, half, half, half, half, half};
    do {
      const __m256i pair = spread_pair(next);
      for (size_t i = 0; i < 6; ++i) sums[i].add(load(from + i * band), pair);
      from += pair_step;
    } while ((next += 2) < end);
    if (x % 2 == 0) {
      for (size_t channel = 0; channel < 3; ++channel)
        even[channel] = narrow(sums[2 * channel], sums[2 * channel + 1], shift);
      if (x + 1 < outputs.end) continue;
    }
    for (size_t channel = 0; channel < 3; ++channel) {
      const __m256i odd = narrow(sums[2 * channel], sums[2 * channel + 1], shift);
      store(out + channel * out_step, _mm256_permute4x64_epi64(weave(even[channel], odd), 0xD8));
    }
    out += band;
  }
}

}  // namespace

const RowKernels avx2_kernels{convert_yuv, blend_rows,   transpose,     blend_columns,
                              filter_rows, spread_pairs, filter_columns};

}  // namespace clipfeed::pixels
#endif
