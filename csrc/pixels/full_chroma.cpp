#include "pixels/full_chroma.h"

#include <algorithm>

#include "platform/isa.h"

namespace clipfeed::pixels {
namespace {

// The loops are written so that compilers vectorise them.
using In = const uint8_t* __restrict;
using Out = uint8_t* __restrict;

// The factor has 15 bits of fraction.
inline int16_t times(int16_t value, int16_t factor) {
  return static_cast<int16_t>(((int32_t{value} * factor >> 14) + 1) >> 1);
}

inline uint8_t level(int sum) {
  return static_cast<uint8_t>(std::min<int16_t>(std::max<int16_t>(static_cast<int16_t>(sum), 0), 255));
}

inline void to_rgb(In y, In u, In v, size_t count, Out red, Out green, Out blue) {
  for (size_t x = 0; x < count; ++x) {
    const auto bluer = static_cast<int16_t>(u[x] - 128), redder = static_cast<int16_t>(v[x] - 128);
    red[x] = level(y[x] + redder + times(redder, 13173));
    green[x] = level(y[x] - times(bluer, 11277) - times(redder, 23401));
    blue[x] = level(y[x] + bluer + times(bluer, 25297));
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

template <auto convert>
CLIPFEED_AVX2 void with_avx2(ConstPlanes from, size_t count, Planes to) {
  convert(from[0], from[1], from[2], count, to[0], to[1], to[2]);
}

template <auto convert>
void run(ConstPlanes from, size_t count, Planes to) {
  if (active_isa() == Isa::avx2) return with_avx2<convert>(from, count, to);
  convert(from[0], from[1], from[2], count, to[0], to[1], to[2]);
}

}  // namespace

void rgb_to_yuv444(ConstPlanes rgb, size_t count, Planes yuv) { run<to_yuv>(rgb, count, yuv); }
void yuv444_to_rgb(ConstPlanes yuv, size_t count, Planes rgb) { run<to_rgb>(yuv, count, rgb); }

}  // namespace clipfeed::pixels
