// The three resizers, and what they share.
#pragma once

#include <algorithm>
#include <bit>

#include "pixels/resizer.h"

namespace clipfeed::pixels {

static_assert(std::endian::native == std::endian::little, "pairs of levels are read as bytes");

std::unique_ptr<Resizer> bilinear_resizer(const Axis& horizontal, const Axis& vertical);
std::unique_ptr<Resizer> nearest_resizer(const Axis& horizontal, const Axis& vertical);
std::unique_ptr<Resizer> two_pass_resizer(Interpolation interpolation, const Axis& horizontal,
                                          const Axis& vertical, bool transposed);

// Source rows are read from the top, so a vertical flip reverses where rows are stored instead.
inline Axis top_down(Axis axis) {
  axis.reversed = false;
  return axis;
}

// An odd number of blocks, so that the rows of a band do not compete for the same cache sets.
inline size_t padded(int count) { return static_cast<size_t>(((count + block - 1) / block | 1) * block); }

// Zeroed memory that starts on a cache line.
template <class Item>
class Scratch {
 public:
  explicit Scratch(size_t count) : lines_(count * sizeof(Item) / sizeof(Line) + 1) {}
  Item* data() { return lines_.front().items; }

 private:
  struct alignas(64) Line {
    Item items[64 / sizeof(Item)];
  };
  std::vector<Line> lines_;
};

// Some columns of a picture's rows as RGB: interleaved where they lie, or converted from YUV to three planes.
class SourceRows {
 public:
  // `left` is even, as pairs of pixels share their chroma. Any `capacity` neighbouring rows are valid
  // together.
  SourceRows(int left, int right, int capacity)
      : width(right - left),
        plane(padded(width)),
        left_(left),
        held_(capacity),
        ring_(3 * plane * capacity) {}

  void start(const Image& image) {
    image_ = &image;
    std::ranges::fill(held_, -1);
  }
  bool planar() const { return image_->matrix.has_value(); }
  // From a row's first byte to its last.
  int bytes() const { return planar() ? static_cast<int>(2 * plane) + width : 3 * width; }

  const uint8_t* row(const RowKernels& kernels, int y) {
    const auto in = [&](int i, int index) {
      return image_->planes[i].data + index * image_->planes[i].stride;
    };
    if (!planar()) return in(0, y) + 3 * left_;
    const size_t slot = static_cast<size_t>(y) % held_.size();
    uint8_t* red = ring_.data() + slot * 3 * plane;
    if (held_[slot] == y) return red;
    held_[slot] = y;
    const int chroma = y >> image_->chroma_row_shift;
    kernels.convert_yuv(in(0, y) + left_, in(1, chroma) + left_ / 2, in(2, chroma) + left_ / 2,
                        *image_->matrix, width, {red, red + plane, red + 2 * plane});
    return red;
  }

  const int width;
  const size_t plane;  // `width`, padded

 private:
  int left_;
  const Image* image_ = nullptr;
  std::vector<int> held_;  // the row in each slot of the ring
  Scratch<uint8_t> ring_;
};

}  // namespace clipfeed::pixels
