#include "pixels/framing.h"

#include <algorithm>
#include <cmath>

namespace clipfeed::pixels {

Orientation Orientation::from_matrix(const std::array<double, 4>& matrix) {
  const auto [a, b, c, d] = matrix;
  if (std::abs(b) + std::abs(c) > std::abs(a) + std::abs(d)) return {true, c < 0, b < 0};
  return {false, a < 0, d < 0};
}

std::array<Span, 2> Framing::spans(const Display& display, int width, int height) const {
  const double stored = display.width * display.pixel_aspect / display.height;
  const double claimed = aspect.value_or(display.orientation.transposed ? 1 / stored : stored) *
                         ((region[2] - region[0]) / (region[3] - region[1]) / ratio);
  const double upright =
      std::clamp(std::isnan(claimed) ? 1 : claimed, 0x1p-15, 0x1p15);  // a header can claim any
  const auto side = [&](int least, double covering) {
    const double exact = std::max<double>(least, crop ? covering : 0) / std::sqrt(zoom);
    return static_cast<int>(std::nearbyint(std::min(exact, 0x1p31 - 2)));
  };
  const std::array scaled{side(width, height * upright), side(height, width / upright)};
  const auto span = [&](size_t axis, int size) {
    const int spare = scaled[axis] - size;
    return Span{scaled[axis], anchor ? static_cast<int>((*anchor)[axis] * (spare + 1)) : spare / 2, size};
  };
  return {span(0, width), span(1, height)};
}

std::array<Axis, 2> Framing::axes(const Display& display, int width, int height) const {
  const Orientation& turn = display.orientation;
  const auto [across, down] = spans(display, width, height);
  const auto axis = [&](size_t side, int pixels, const Span& span, bool mirrored, bool flipped) {
    // A picture of another size than the region was given for keeps only the pixels that lie inside it.
    const int begin = std::min(static_cast<int>(std::ceil(region[side] * pixels - 1e-6)), pixels - 1);
    const int end = std::max(static_cast<int>(region[side + 2] * pixels + 1e-6), begin + 1);
    const int offset = mirrored ? span.scaled - span.size - span.offset : span.offset;
    return Axis{end - begin,
                span.scaled,
                offset,
                span.size,
                mirrored != flipped,
                mirrored,
                mirrored ? pixels - end : begin};
  };
  return {axis(0, turn.transposed ? display.height : display.width, across, turn.mirror_x, flip),
          axis(1, turn.transposed ? display.width : display.height, down, turn.mirror_y, false)};
}

}  // namespace clipfeed::pixels
