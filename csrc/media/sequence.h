// What the sequence parameter sets of H.264 and HEVC have in common.
#pragma once

#include "media/nal.h"

namespace clipfeed::media {

// Code points of ITU-T H.273, where 2 means unspecified.
struct Colour {
  int primaries = 2;
  int transfer = 2;
  int matrix = 2;
  bool full_range = false;
};

struct Sequence {
  int width = 0, height = 0;
  uint32_t chroma_format = 1;  // 0: grey, 1: 4:2:0, 2: 4:2:2, 3: 4:4:4
  uint32_t bit_depth = 8;
  bool cropped_left = false;
  bool interlaced = false;
  bool may_reorder = true;
  double pixel_aspect = 0;  // 0: not given
  Colour colour;
};

uint32_t bounded_golomb(BitReader& in, uint32_t most);

// Sets the size from the coded size and the optional crop that follows in the stream.
void read_crop(BitReader& in, int64_t width, int64_t height, Sequence& sequence);

// The start of the usability information: pixel aspect and colour.
void read_display(BitReader& in, Sequence& sequence);

}  // namespace clipfeed::media
