// From a decoded picture to one of the forms that the pixel kernels read.
#pragma once

#include "libav/library.h"
#include "pixels/resizer.h"

namespace clipfeed::libav {

// It keeps swscale's context and its pictures, which take longer to make than to use.
class Converter {
 public:
  explicit Converter(const Library& av);

  // Common YUV is left for the kernels to convert. Nothing for other formats, odd heights and fields.
  std::optional<pixels::Image> in_place(const Frame& frame) const;
  // FFmpeg's conversion, as PyAV's `reformat` does it. The image lasts until the next call.
  pixels::Image to_rgb(Frame& frame, bool mask);

 private:
  struct Stage {
    Owned<void> scaler;
    Owned<Frame> out;
  };
  Stage new_stage() const;
  Frame& convert(Frame& frame, Stage& stage, const char* format) const;
  std::string_view name_of(const Frame& frame) const;

  const Library& av_;
  std::optional<Stage> grey_, rgb_;
};

}  // namespace clipfeed::libav
