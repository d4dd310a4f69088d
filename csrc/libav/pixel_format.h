// What the name of one of FFmpeg's pixel formats tells.
#pragma once

#include <string_view>

namespace clipfeed::libav {

struct PixelFormat {
  enum Kind { other, rgb24, rgba, grey, yuv, gbr };  // the last three have a plane for each channel

  explicit PixelFormat(std::string_view name);
  bool is_planar() const { return kind >= grey; }
  // These three need a kind that is not `other`, and leave out a plane of alpha.
  int planes() const { return kind == yuv || kind == gbr ? 3 : 1; }
  size_t row_bytes(int plane, int width) const;
  int rows(int plane, int height) const;

  Kind kind = other;
  int bits = 8, shift_x = 0, shift_y = 0;  // the shifts are chroma's
  bool has_alpha = false, is_grey = false, is_full_range = false;
};

}  // namespace clipfeed::libav
