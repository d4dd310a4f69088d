// NAL units: how H.264 and HEVC frame their packets and escape their bits.
#pragma once

#include "io/byte_source.h"

namespace clipfeed::media {

// Units follow a length of `length_size` bytes or, when that is 0, a start code.
// With `partial`, the data may stop inside the last unit.
std::vector<ByteView> split_units(ByteView data, int length_size, bool partial = false);
void append_unit(Bytes& out, ByteView unit, int length_size);

// Reads a unit's payload, less its emulation prevention bytes. AV1 and VP9 have none of those.
class BitReader {
 public:
  enum Form { escaped, unescaped };
  explicit BitReader(ByteView payload, Form form = escaped) : data_(payload), form_(form) {}
  bool flag();
  uint32_t bits(int count);  // of more than 32, the last 32
  uint32_t unsigned_golomb();
  int64_t signed_golomb();
  void skip_golombs(uint32_t count);
  void skip_bytes(uint64_t count);  // from the start of a byte
  size_t bytes_left() const { return data_.size() - position_; }

 private:
  uint8_t next_byte();

  ByteView data_;
  Form form_;
  size_t position_ = 0;
  int zeros_ = 0;
  int bits_left_ = 0;
  uint8_t byte_ = 0;
};

class BitWriter {
 public:
  explicit BitWriter(uint8_t header) : unit_{header} {}
  void bits(uint32_t value, int count);
  void unsigned_golomb(uint32_t value);
  Bytes finish();

 private:
  Bytes unit_;
  uint64_t pending_ = 0;
  int pending_bits_ = 0;
  int zeros_ = 0;
};

}  // namespace clipfeed::media
