// Crops, resizes, flips, converts and lays out a picture in one pass, a few rows at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "pixels/rows.h"

namespace clipfeed::pixels {

struct Plane {
  const uint8_t* data = nullptr;
  ptrdiff_t stride = 0;
  const uint8_t* row(ptrdiff_t y) const { return data + y * stride; }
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
  const void* levels = nullptr;  // what to store for each channel's 256 levels; none: the level itself
  size_t item_size = 1;
  int channels = 3;  // or 1, for a mask
  // What `levels` holds, for levels in between: `gain * level + bias`, where a level runs from 0 to 1.
  std::array<double, 3> gain{}, bias{};
  bool is_bfloat16 = false;
};

void store_row(const uint8_t* levels, int count, int channel, ptrdiff_t row, const Target& target);

// A mask's level: BT.601 luma, in the fixed point that Pillow uses. Grey keeps its level.
inline uint8_t grey(int red, int green, int blue) {
  return static_cast<uint8_t>((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16);
}

// `code` is an ITU-T H.273 matrix. Empty for one that is no plain YUV.
std::optional<YuvMatrix> yuv_matrix(int code, bool full_range);

// Holds scratch memory, so it serves one thread at a time.
class Resizer {
 public:
  virtual ~Resizer() = default;
  virtual void resize(const Image& image, const Target& target) = 0;
};

// The axes are those of the stored picture. Only `nearest` fills a target of one channel.
std::unique_ptr<Resizer> make_resizer(Interpolation interpolation, const Axis& horizontal,
                                      const Axis& vertical, bool transposed);

}  // namespace clipfeed::pixels
