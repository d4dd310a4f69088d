// Big-endian reading that cannot leave its buffer.
#pragma once

#include <string>

#include "io/byte_source.h"

namespace clipfeed::media {

class Cursor {
 public:
  explicit Cursor(ByteView data) : rest_(data) {}

  ByteView rest() const { return rest_; }
  size_t size() const { return rest_.size(); }

  ByteView take(uint64_t size) {
    if (size > rest_.size()) throw FormatError("its header is damaged: a table ends early");
    const ByteView taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    for (const uint8_t byte : take(size)) value = value << 8 | byte;
    return value;
  }

  uint8_t u8() { return take(1)[0]; }
  uint16_t u16() { return static_cast<uint16_t>(number(2)); }
  uint32_t u32() { return static_cast<uint32_t>(number(4)); }
  int32_t i32() { return static_cast<int32_t>(u32()); }
  uint64_t u64() { return number(8); }

 private:
  ByteView rest_;
};

inline void append(Bytes& out, ByteView bytes) { out.insert(out.end(), bytes.begin(), bytes.end()); }

inline void append_number(Bytes& out, uint64_t value, int size) {
  while (size-- > 0) out.push_back(static_cast<uint8_t>(value >> 8 * size));
}

}  // namespace clipfeed::media
