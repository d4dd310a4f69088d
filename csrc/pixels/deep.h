// Resizes in floating point, for pictures that must keep more than eight bits or whose colours are mapped.
//
// Each plane is resized as it is stored. Only then come the matrix and the map, which so see only the clip's
// pixels.
#pragma once

#include "pixels/colour_map.h"
#include "pixels/resizer.h"

namespace clipfeed::pixels {

// Grey in one plane, or three of YUV or RGB. Deeper samples than eight bits take two bytes.
struct DeepImage {
  std::array<Plane, 3> planes;
  int count = 3, bits = 8;
  int shift_x = 0, shift_y = 0;  // of the second and third planes
  std::array<Rgb, 3> matrix{};   // from the samples less `zero`, to red, green and blue
  Rgb zero{};
  const ColourMap* map = nullptr;

  void set_rgb();
  // `code` is a matrix of ITU-T H.273. False for one that is no plain YUV.
  bool set_yuv(int code, bool full_range);
};

class DeepResizer {
 public:
  // The axes are those of the stored picture.
  DeepResizer(Interpolation interpolation, const Axis& horizontal, const Axis& vertical);
  void resize(const DeepImage& image, const Target& target);

 private:
  // For each output, `each` weights from its `first` source sample on. They add up to one.
  struct Taps {
    Taps(Interpolation interpolation, const Axis& axis, int shift);
    const float* weights_of(int tap) const {
      return weights.data() + static_cast<size_t>(tap) * first.size();
    }
    int shift, begin, end, each;
    std::vector<int> first;
    std::vector<float> weights;
  };
  inline void resize_row(const DeepImage& image, size_t plane, int y);

  Interpolation interpolation_;
  std::array<Axis, 2> axes_;
  std::vector<Taps> columns_, rows_;  // of the first plane, and of the others
  std::vector<float> line_;
  std::array<std::vector<float>, 3> out_;  // a row of each channel
};

}  // namespace clipfeed::pixels
