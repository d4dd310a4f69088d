// The HEVC sequence parameter set (ITU-T H.265, 7.3.2.2).
#pragma once

#include "media/sequence.h"

namespace clipfeed::media {

struct HevcSequence : Sequence {
  int top_temporal_layer = 0;
};

// `colour` is the container's; the sequence overrides the parts that it states.
HevcSequence parse_hevc_sequence(ByteView unit, Colour colour);

}  // namespace clipfeed::media
