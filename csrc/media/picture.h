// What a packet's headers say about its picture, without decoding it.
#pragma once

#include "media/coding.h"

namespace clipfeed::media {

// An MPEG-4 packet this small may be a placeholder, which decoders skip.
constexpr size_t mpeg4_placeholder_bytes = 19;

struct Picture {
  bool shown = true;           // not so VP8's alternate references, or parameter sets on their own
  bool irregular = false;      // a lone field or a placeholder, which a decoder may merge or skip
  bool entry_point = true;     // if the container calls it a keyframe, decoding can really start here
  bool idr = false;            // everything decoded before it also displays before it
  bool reference = true;       // later pictures may need it
  bool bidirectional = false;  // it may display before pictures decoded earlier
  bool radl = false;           // HEVC: displays before its keyframe, yet needs nothing older
  bool trailing = false;       // HEVC: displays after its keyframe
  Bytes sequence_unit;         // an in-band sequence parameter set
  Bytes parameter_sets;        // all in-band parameter sets, framed as in the packet
  Bytes encoder_note;          // H.264's user data, framed as in the packet
  Messages messages;
};

// With `partial`, `packet` is only the packet's head. Throws FormatError for damaged headers.
Picture inspect(const Coding& coding, ByteView packet, bool partial = false);

}  // namespace clipfeed::media
