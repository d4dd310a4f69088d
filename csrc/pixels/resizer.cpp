#include "pixels/resizer.h"

#include <cstring>

#include "pixels/resizers.h"
#include "platform/isa.h"

namespace clipfeed::pixels {
namespace {

template <class Item>
void store_items(const uint8_t* levels, int count, int channel, uint8_t* to, const Target& target) {
  const auto* items = static_cast<const Item*>(target.levels) + 256 * channel;
  const ptrdiff_t stride = target.column_stride;
  for (int x = 0; x < count; ++x) std::memcpy(to + x * stride, &items[levels[x]], sizeof(Item));
}

}  // namespace

const RowKernels& active_kernels() {
#if defined(CLIPFEED_X86)
  if (active_isa() == Isa::avx2) return avx2_kernels;
#elif defined(CLIPFEED_ARM)
  if (active_isa() == Isa::neon) return neon_kernels;
#endif
  return portable_kernels;
}

std::optional<YuvMatrix> yuv_matrix(int code, bool full_range) {
  // The chroma factors for limited range, in 16.16 fixed point, as FFmpeg rounds them.
  std::array<int64_t, 4> factors;
  if (code == 1) {
    factors = {117489, -13975, -34925, 138438};  // BT.709
  } else if (code == 2 || code == 5 || code == 6) {
    factors = {104597, -25675, -53279, 132201};  // BT.601, which is also assumed when none is given
  } else if (code == 9) {
    factors = {110013, -12277, -42626, 140363};  // BT.2020
  } else {
    return {};
  }
  const auto narrow = [](int64_t factor) { return static_cast<int16_t>((factor + 4) >> 3); };
  const auto chroma = [&](int i) { return narrow(full_range ? factors[i] * 224 / 255 : factors[i]); };
  return YuvMatrix{static_cast<int16_t>(full_range ? 0 : 8 * 16),
                   narrow(full_range ? 65536 : 65536 * 255 / 219),
                   chroma(0),
                   chroma(1),
                   chroma(2),
                   chroma(3)};
}

void store_row(const uint8_t* levels, int count, int channel, ptrdiff_t row, const Target& target) {
  uint8_t* to = target.data + channel * target.channel_stride + row * target.row_stride;
  const ptrdiff_t stride = target.column_stride;
  if (target.levels) {
    const size_t size = target.item_size;
    (size == 2   ? store_items<uint16_t>
     : size == 4 ? store_items<uint32_t>
                 : store_items<uint64_t>)(levels, count, channel, to, target);
  } else if (stride == 1) {
    std::memcpy(to, levels, static_cast<size_t>(count));
  } else {
    for (int x = 0; x < count; ++x) to[x * stride] = levels[x];
  }
}

std::unique_ptr<Resizer> make_resizer(Interpolation interpolation, const Axis& horizontal,
                                      const Axis& vertical, bool transposed) {
  if (interpolation == Interpolation::bilinear) return bilinear_resizer(horizontal, vertical);
  if (interpolation == Interpolation::nearest) return nearest_resizer(horizontal, vertical);
  return two_pass_resizer(interpolation, horizontal, vertical, transposed);
}

}  // namespace clipfeed::pixels
