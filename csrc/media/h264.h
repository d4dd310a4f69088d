// The H.264 sequence parameter set (ITU-T H.264, 7.3.2.1), and a picture written to fit one.
#pragma once

#include "media/sequence.h"

namespace clipfeed::media {

struct H264Sequence : Sequence {
  uint32_t id = 0;
  int frame_number_bits = 0;
  int order_bits = 0;
  bool order_deltas = false;
  bool adaptive_fields = false;
  int macroblocks = 0;
};

// `colour` is the container's; the sequence overrides the parts that it states.
H264Sequence parse_h264_sequence(ByteView unit, Colour colour);

// The units of a grey IDR picture that costs next to nothing to decode. See Note [Blank pictures].
// Neighbouring IDR pictures must differ in `number`.
std::vector<Bytes> blank_h264_picture(const H264Sequence& sequence, uint32_t number);

}  // namespace clipfeed::media
