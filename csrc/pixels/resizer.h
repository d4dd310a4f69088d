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

// `code` is an ITU-T H.273 matrix. Empty for one that is no plain YUV.
std::optional<YuvMatrix> yuv_matrix(int code, bool full_range);

// Holds scratch memory, so it serves one thread at a time.
class Resizer {
 public:
  Resizer(const Axis& horizontal, const Axis& vertical);
  void resize(const Image& image, const Target& target);

 private:
  uint8_t* unpacked(int source_row) {
    return &ring_[static_cast<size_t>(source_row % rows_.most_taps) * 3 * padded_];
  }
  void unpack(const RowKernels& kernels, const Image& image, int source_row);
  void store(const uint8_t* levels, uint8_t* to, const Target& target) const;

  Filter columns_, rows_;
  bool bottom_up_;
  int left_, width_;           // the source columns that matter
  size_t padded_;              // `width_`, in whole blocks
  std::vector<uint8_t> ring_;  // the latest source rows, each as three planes
  std::vector<const uint8_t*> taps_;
  std::vector<int16_t> blended_;
  std::vector<uint8_t> levels_;
};

}  // namespace clipfeed::pixels
