// As much of AV1's headers as tells which frame needs which. See Note [Slots].
#pragma once

#include "media/references.h"

namespace clipfeed::media {

// It takes a slice's packets in order.
class Av1Parser {
 public:
  // Throws FormatError for damaged headers.
  CodedFrames frames(ByteView temporal_unit);

 private:
  // What the sequence header says about the fields of frame headers.
  struct Fields {
    static constexpr int in_each_frame = 2;
    int screen_content = in_each_frame, integer_vectors = in_each_frame;
    int order_hint_bits = 0;
  };
  static std::optional<Fields> read_sequence(BitReader in);
  bool read_frame(BitReader in, CodedFrame& frame) const;

  std::optional<Fields> fields_;
};

}  // namespace clipfeed::media
