// Which part of a picture becomes the clip, and at what size.
#pragma once

#include <array>
#include <optional>

#include "pixels/filter.h"

namespace clipfeed::pixels {

// What turns a stored picture upright: first the transposition, then the mirrors.
struct Orientation {
  bool transposed = false, mirror_x = false, mirror_y = false;
  // The nearest to a display matrix that shows (x, y) at (ax + cy, bx + dy).
  static Orientation from_matrix(const std::array<double, 4>& matrix);
};

struct Display {
  int width = 0, height = 0;  // as stored
  double pixel_aspect = 1;
  Orientation orientation;
};

// Along one axis: scale the upright picture to `scaled` pixels, then keep `size` of them from `offset`.
struct Span {
  int scaled = 0, offset = 0, size = 0;
};

struct Framing {
  bool crop = true;  // or stretch
  bool flip = false;
  std::optional<std::array<double, 2>> anchor;  // where the crop lies, from 0 (left, top) to just under 1
  Interpolation interpolation = Interpolation::bilinear;
  double zoom = 1;               // the crop's area, as a share of the largest that fits
  std::optional<double> aspect;  // frame it as an upright picture of this aspect would be, whatever its own
  double ratio = 1;              // the crop's aspect, over the clip's
  // The part of the upright picture that stands for the whole: left, top, right and bottom, from 0 to 1.
  std::array<double, 4> region = whole;

  static constexpr std::array<double, 4> whole{0, 0, 1, 1};

  // Across, then down.
  std::array<Span, 2> spans(const Display& display, int width, int height) const;
  // The same spans, turned back onto the stored picture, on which the resizers work.
  std::array<Axis, 2> axes(const Display& display, int width, int height) const;
};

}  // namespace clipfeed::pixels
