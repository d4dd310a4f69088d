#include "pixels/fields.h"

#include <algorithm>
#include <cstring>

namespace clipfeed::pixels {
namespace {

constexpr int texture = 4;  // levels of a byte by which a still picture's rows may stand out

template <class Sample>
void mend(const uint8_t* above, const uint8_t* below, size_t row_bytes, int slack, uint8_t* __restrict row) {
  for (size_t at = 0; at + sizeof(Sample) <= row_bytes; at += sizeof(Sample)) {
    Sample a, b, own;
    std::memcpy(&a, above + at, sizeof a);
    std::memcpy(&b, below + at, sizeof b);
    std::memcpy(&own, row + at, sizeof own);
    const bool fits = own + slack >= std::min(a, b) && own - slack <= std::max(a, b);
    own = fits ? own : static_cast<Sample>((a + b + 1) / 2);
    std::memcpy(row + at, &own, sizeof own);
  }
}

}  // namespace

void deinterlace(Plane from, size_t row_bytes, int rows, int bits, bool top_first, uint8_t* to) {
  for (int y = 0; y < rows; ++y, to += row_bytes) {
    std::memcpy(to, from.row(y), row_bytes);
    if (rows < 2 || (y % 2 == 0) == top_first) continue;
    const uint8_t *above = from.row(y > 0 ? y - 1 : 1), *below = from.row(y + 1 < rows ? y + 1 : y - 1);
    (bits > 8 ? mend<uint16_t> : mend<uint8_t>)(above, below, row_bytes, texture << (bits - 8), to);
  }
}

}  // namespace clipfeed::pixels
