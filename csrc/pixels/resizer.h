// Crops, resizes, flips, converts and lays out a picture in one pass, a few rows at a time.
#pragma once

#include <cstddef>
#include <optional>

#include "pixels/rows.h"

namespace clipfeed::pixels {

struct Plane {
  const uint8_t* data = nullptr;
  ptrdiff_t stride = 0;
};

// Interleaved RGB in the first plane or, with a matrix, 8-bit YUV whose chroma has half the width.
struct Image {
  std::array<Plane, 3> planes;
  std::optional<YuvMatrix> matrix;
  int chroma_row_shift = 0;  // 1 if chroma also has half the height
};

// Any strides, in bytes; swapping those of rows and columns transposes the picture.
struct Target {
  uint8_t* data = nullptr;
  ptrdiff_t channel_stride = 0, row_stride = 0, column_stride = 0;
  const void* levels = nullptr;  // what to store for each of the 256 levels; none: the level itself
  size_t item_size = 1;
};

void store_row(const uint8_t* levels, int count, uint8_t* to, const Target& target);

// `code` is an ITU-T H.273 matrix. Empty for one that is no plain YUV.
std::optional<YuvMatrix> yuv_matrix(int code, bool full_range);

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

// Holds scratch memory, so it serves one thread at a time.
class Resizer {
 public:
  Resizer(const Axis& horizontal, const Axis& vertical);
  void resize(const Image& image, const Target& target);

 private:
  // Points `taps_` at the source rows of an output row, converting those that are new.
  void find_taps(const RowKernels& kernels, const Image& image, int y);

  Filter columns_, rows_;
  bool bottom_up_;
  int width_;          // how many source columns matter
  size_t plane_;       // `width_`, padded
  size_t out_plane_;   // the pairs in an output row, padded
  int converted_ = 0;  // source rows so far
  std::vector<const uint8_t*> taps_;
  Scratch<uint8_t> ring_;  // the latest rows converted from YUV, each as three planes
  Scratch<uint16_t> rows_band_, columns_band_, out_columns_, out_rows_;
};

}  // namespace clipfeed::pixels
