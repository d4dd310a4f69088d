// From a decoded picture to the clips: its background, its fields, its colours and its depth.
#pragma once

#include "io/byte_source.h"
#include "libav/library.h"
#include "libav/pixel_format.h"
#include "pixels/writer.h"

namespace clipfeed::libav {

// How pictures are to look.
struct Look {
  bool as_coded = false;  // FFmpeg's plain pixels
  bool untagged_is_bt709 = false;
  bool keeps_fields = false;

  // Whether it changes the colours of a picture with these tags of ITU-T H.273.
  bool changes(int matrix, int transfer, int primaries, int width, int height) const;
};

// It keeps swscale's contexts and their pictures, which take longer to make than to use.
class Converter {
 public:
  explicit Converter(const Library& av);

  // Common YUV is left for the kernels to convert. Nothing for other formats, odd heights and fields.
  std::optional<pixels::Image> in_place(const Frame& frame) const;
  // Writes it wherever a clip shows one of `frames`. It may change the frame's tags.
  void write(Frame& frame, const Look& look, const std::vector<uint32_t>& frames,
             const pixels::Writers& writers);

 private:
  struct Stage {
    Owned<void> scaler;
    Owned<Frame> out;
  };
  // FFmpeg's conversion, as PyAV's `reformat` does it. The result lasts until the stage is used again.
  Frame& convert(Frame& frame, std::optional<Stage>& stage, const char* format) const;
  Frame& to_rgb(Frame& frame, bool mask);
  Frame& flattened(Frame& frame, bool mask);
  Frame& deinterlaced(Frame& frame, bool top_first);
  pixels::DeepImage deep_image(Frame& frame);
  std::string_view name_of(const Frame& frame) const;

  const Library& av_;
  std::optional<Stage> grey_, rgb_, rgba_, deep_;
  Owned<Frame> progressive_;  // its planes lie in `rows_`
  Bytes rows_;
};

}  // namespace clipfeed::libav
