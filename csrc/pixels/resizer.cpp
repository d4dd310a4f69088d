#include "pixels/resizer.h"

#include <algorithm>
#include <bit>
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

// Source rows are read from the top, so a vertical flip reverses where rows are stored instead.
Axis top_down(Axis axis) {
  axis.reversed = false;
  return axis;
}

// An odd number of blocks, so that the rows of a band do not compete for the same cache sets.
size_t padded(int count) { return static_cast<size_t>(((count + block - 1) / block | 1) * block); }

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
    : columns_(horizontal, 2),  // pairs of pixels share their chroma
      rows_(top_down(vertical), 1),
      bottom_up_(vertical.reversed),
      width_(columns_.end - columns_.begin),
      plane_(padded(width_)),
      out_plane_(padded((columns_.count + 1) / 2)),
      taps_(rows_.most_taps),
      ring_(3 * plane_ * rows_.most_taps),
      rows_band_(3 * plane_ * band),
      columns_band_(3 * plane_ * band),
      out_columns_(3 * out_plane_ * band),
      out_rows_(3 * out_plane_ * band) {}

void Resizer::resize(const Image& image, const Target& target) {
  const RowKernels& kernels = active_kernels();
  const bool planar = image.matrix.has_value();
  const int values = planar ? static_cast<int>(2 * plane_) + width_ : 3 * width_;
  const Strides upright{band, band * band};
  converted_ = 0;
  for (int top = 0; top < rows_.count; top += band) {
    const int bottom = std::min(top + band, rows_.count);
    for (int y = top; y < bottom; ++y) {
      find_taps(kernels, image, y);
      kernels.blend_rows(taps_.data(), rows_.weights_of(y), rows_.taps[y], values,
                         rows_band_.data() + (y - top) * 3 * plane_);
    }
    kernels.transpose(rows_band_.data(), {3 * plane_, band}, columns_band_.data(), upright,
                      static_cast<size_t>(values + band - 1) / band);
    kernels.blend_columns(columns_band_.data(), planar ? band : 3 * band, planar ? plane_ * band : band,
                          columns_, out_columns_.data(), out_plane_ * band);
    kernels.transpose(out_columns_.data(), upright, out_rows_.data(), {3 * out_plane_, band},
                      3 * out_plane_ / band);

    static_assert(std::endian::native == std::endian::little, "pairs of levels are read as bytes");
    for (int channel = 0; channel < 3; ++channel) {
      for (int y = top; y < bottom; ++y) {
        const uint16_t* pairs = out_rows_.data() + ((y - top) * 3 + channel) * out_plane_;
        const ptrdiff_t row = bottom_up_ ? rows_.count - 1 - y : y;
        store_row(reinterpret_cast<const uint8_t*>(pairs), columns_.count,
                  target.data + channel * target.channel_stride + row * target.row_stride, target);
      }
    }
  }
}

void Resizer::find_taps(const RowKernels& kernels, const Image& image, int y) {
  const auto row = [&](int plane, int index) {
    return image.planes[plane].data + index * image.planes[plane].stride;
  };
  const int left = columns_.begin;
  for (int tap = 0; tap < rows_.taps[y]; ++tap) {
    const int source = rows_.begin + rows_.first[y] + tap, chroma = source >> image.chroma_row_shift;
    if (!image.matrix) {
      taps_[tap] = row(0, source) + 3 * left;
      continue;
    }
    uint8_t* red = ring_.data() + source % rows_.most_taps * 3 * plane_;
    taps_[tap] = red;
    if (source < converted_) continue;
    kernels.convert_yuv(row(0, source) + left, row(1, chroma) + left / 2, row(2, chroma) + left / 2,
                        *image.matrix, width_, {red, red + plane_, red + 2 * plane_});
    converted_ = source + 1;
  }
}

void store_row(const uint8_t* levels, int count, uint8_t* to, const Target& target) {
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
