#include "pixels/resizer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "platform/isa.h"

namespace clipfeed::pixels {
namespace {

const RowKernels& active_kernels() {
#if defined(CLIPFEED_X86)
  if (active_isa() == Isa::avx2) return avx2_kernels;
#elif defined(CLIPFEED_ARM)
  if (active_isa() == Isa::neon) return neon_kernels;
#endif
  return portable_kernels;
}

// Source rows are unpacked from the top, so a vertical flip reverses where rows are stored instead.
Axis top_down(Axis axis) {
  axis.reversed = false;
  return axis;
}

template <class Item>
void store_items(const uint8_t* levels, int count, uint8_t* to, const Target& target) {
  const auto* items = static_cast<const Item*>(target.levels);
  const ptrdiff_t stride = target.column_stride;
  for (int x = 0; x < count; ++x) std::memcpy(to + x * stride, &items[levels[x]], sizeof(Item));
}

}  // namespace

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

Resizer::Resizer(const Axis& horizontal, const Axis& vertical)
    : columns_(horizontal),
      rows_(top_down(vertical)),
      bottom_up_(vertical.reversed),
      left_(columns_.begin / 2 * 2),  // pairs of pixels share their chroma
      width_(columns_.end - left_),
      padded_(static_cast<size_t>((width_ + block - 1) / block * block)),
      ring_(3 * padded_ * rows_.most_taps),
      taps_(rows_.most_taps + 1),
      blended_(3 * padded_ + columns_.stride),
      levels_(columns_.count) {
  for (int32_t& first : columns_.first) first -= left_;
}

void Resizer::resize(const Image& image, const Target& target) {
  const RowKernels& kernels = active_kernels();
  const bool copy = rows_.identity && columns_.identity, direct = !target.levels && target.column_stride == 1;
  int next_row = 0;
  for (int y = 0; y < rows_.count; ++y) {
    const int first = rows_.first[y], taps = rows_.taps[y];
    for (next_row = std::max(next_row, first); next_row < first + taps; ++next_row)
      unpack(kernels, image, next_row);
    for (int tap = 0; tap <= taps; ++tap) taps_[tap] = unpacked(first + tap);
    if (!copy)
      kernels.blend_rows(taps_.data(), rows_.weights_of(y), taps, static_cast<int>(3 * padded_),
                         blended_.data());

    for (int channel = 0; channel < 3; ++channel) {
      uint8_t* to = target.data + channel * target.channel_stride +
                    (bottom_up_ ? rows_.count - 1 - y : y) * target.row_stride;
      if (copy) {
        store(taps_[0] + channel * padded_ + columns_.first[0], to, target);
        continue;
      }
      kernels.blend_columns(&blended_[channel * padded_], columns_.first.data(), columns_.weights.data(),
                            columns_.stride, columns_.count, direct ? to : levels_.data());
      if (!direct) store(levels_.data(), to, target);
    }
  }
}

void Resizer::unpack(const RowKernels& kernels, const Image& image, int source_row) {
  uint8_t* red = unpacked(source_row);
  const Planes out{red, red + padded_, red + 2 * padded_};
  const auto row = [&](int plane, int y) {
    return image.planes[plane].data + y * image.planes[plane].stride;
  };
  if (!image.matrix) return kernels.split_rgb(row(0, source_row) + 3 * left_, width_, out);
  const int chroma_row = source_row >> image.chroma_row_shift;
  kernels.convert_yuv(row(0, source_row) + left_, row(1, chroma_row) + left_ / 2,
                      row(2, chroma_row) + left_ / 2, *image.matrix, width_, out);
}

void Resizer::store(const uint8_t* levels, uint8_t* to, const Target& target) const {
  const int count = columns_.count;
  const ptrdiff_t stride = target.column_stride;
  if (target.levels) {
    const size_t size = target.item_size;
    (size == 2   ? store_items<uint16_t>
     : size == 4 ? store_items<uint32_t>
                 : store_items<uint64_t>)(levels, count, to, target);
  } else if (stride == 1) {
    std::memcpy(to, levels, static_cast<size_t>(count));
  } else {
    for (int x = 0; x < count; ++x) to[x * stride] = levels[x];
  }
}

}  // namespace clipfeed::pixels
