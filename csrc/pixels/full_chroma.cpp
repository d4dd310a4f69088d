#include "pixels/full_chroma.h"

#include <algorithm>

#include "platform/isa.h"

#ifdef CLIPFEED_X86
#include <immintrin.h>
#endif

namespace clipfeed::pixels {
namespace {

// The loops are written so that compilers vectorise them.
using In = const uint8_t* __restrict;
using Out = uint8_t* __restrict;

// These have 15 bits of fraction. Red and blue also take their chroma once in full.
constexpr int16_t red_v = 13173, green_u = 11277, green_v = 23401, blue_u = 25297;

inline int16_t times(int16_t value, int16_t factor) {
  return static_cast<int16_t>(((int32_t{value} * factor >> 14) + 1) >> 1);
}

inline uint8_t level(int sum) {
  return static_cast<uint8_t>(std::min<int16_t>(std::max<int16_t>(static_cast<int16_t>(sum), 0), 255));
}

inline void to_rgb(In y, In u, In v, size_t count, Out red, Out green, Out blue) {
  for (size_t x = 0; x < count; ++x) {
    const auto bluer = static_cast<int16_t>(u[x] - 128), redder = static_cast<int16_t>(v[x] - 128);
    red[x] = level(y[x] + redder + times(redder, red_v));
    green[x] = level(y[x] - times(bluer, green_u) - times(redder, green_v));
    blue[x] = level(y[x] + bluer + times(bluer, blue_u));
  }
}

inline void to_yuv(In red, In green, In blue, size_t count, Out y, Out u, Out v) {
  constexpr int half = 1 << 14, grey = (128 << 15) + half;
  for (size_t x = 0; x < count; ++x) {
    y[x] = level((9798 * red[x] + 19235 * green[x] + 3735 * blue[x] + half) >> 15);
    u[x] = level((16384 * blue[x] - 5529 * red[x] - 10855 * green[x] + grey) >> 15);
    v[x] = level((16384 * red[x] - 13720 * green[x] - 2664 * blue[x] + grey) >> 15);
  }
}

#ifdef CLIPFEED_X86
CLIPFEED_AVX2 __m256i widen(const uint8_t* from) {
  return _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

CLIPFEED_AVX2 __m256i times(__m256i values, int16_t factor) {
  return _mm256_mulhrs_epi16(values, _mm256_set1_epi16(factor));
}

CLIPFEED_AVX2 void store_levels(uint8_t* to, __m256i sums) {
  const __m128i levels = _mm_packus_epi16(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), levels);
}

// Compilers do not find the rounding multiplication, without which this takes a fifth of a clip's time.
CLIPFEED_AVX2 void to_rgb_avx2(ConstPlanes yuv, size_t count, Planes rgb) {
  const __m256i grey = _mm256_set1_epi16(128);
  for (size_t next = 0; next < count; next += 16) {
    const size_t x = std::min(next, count - 16);  // the last step overlaps the one before
    const __m256i y = widen(yuv[0] + x);
    const __m256i bluer = _mm256_sub_epi16(widen(yuv[1] + x), grey),
                  redder = _mm256_sub_epi16(widen(yuv[2] + x), grey);
    store_levels(rgb[0] + x, _mm256_add_epi16(_mm256_add_epi16(y, redder), times(redder, red_v)));
    store_levels(rgb[1] + x,
                 _mm256_sub_epi16(_mm256_sub_epi16(y, times(bluer, green_u)), times(redder, green_v)));
    store_levels(rgb[2] + x, _mm256_add_epi16(_mm256_add_epi16(y, bluer), times(bluer, blue_u)));
  }
}

CLIPFEED_AVX2 void to_yuv_avx2(ConstPlanes rgb, size_t count, Planes yuv) {
  to_yuv(rgb[0], rgb[1], rgb[2], count, yuv[0], yuv[1], yuv[2]);
}
#endif

}  // namespace

void rgb_to_yuv444(ConstPlanes rgb, size_t count, Planes yuv) {
#ifdef CLIPFEED_X86
  if (active_isa() == Isa::avx2) return to_yuv_avx2(rgb, count, yuv);
#endif
  to_yuv(rgb[0], rgb[1], rgb[2], count, yuv[0], yuv[1], yuv[2]);
}

void yuv444_to_rgb(ConstPlanes yuv, size_t count, Planes rgb) {
#ifdef CLIPFEED_X86
  if (active_isa() == Isa::avx2 && count >= 16) return to_rgb_avx2(yuv, count, rgb);
#endif
  to_rgb(yuv[0], yuv[1], yuv[2], count, rgb[0], rgb[1], rgb[2]);
}

}  // namespace clipfeed::pixels
