// Which coded frames of AV1 and VP9 the wanted ones depend on.
//
// Note [Slots]
// Both codecs keep eight pictures in slots. Each frame's header names the slots that it reads and those that
// it refreshes. So, walking back from the wanted frames, a frame is needed only if it refreshes a slot that a
// needed one reads. AV1 carries nothing else from frame to frame. VP9 also carries probabilities and motion
// vectors, unless its frames are error-resilient. Wherever the headers leave a doubt, every frame is decoded.
#pragma once

#include "media/slice.h"

namespace clipfeed::media {

struct Extent {
  size_t offset = 0, size = 0;
  ByteView of(ByteView packet) const;
};

struct CodedFrame {
  Extent bytes;  // within its packet
  uint8_t reads = 0, refreshes = 0;
  bool shown = false;
  bool always_needed = false;  // as a sequence header is
};

using CodedFrames = std::optional<std::vector<CodedFrame>>;  // of a packet; nothing in case of doubt

// For each packet of the slice, the parts that must be decoded. Nothing if that is all of them.
std::optional<std::vector<std::vector<Extent>>> needed_parts(const Coding& coding, PacketReader& reader,
                                                             const Slice& slice);

}  // namespace clipfeed::media
