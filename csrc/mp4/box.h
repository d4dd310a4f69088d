// The boxes of MP4 and MOV files (ISO/IEC 14496-12).
// The parser follows fixed paths and never recurses, so however deep a file nests, it enters seven levels.
#pragma once

#include <optional>
#include <string_view>

#include "media/cursor.h"

namespace clipfeed::mp4 {

using media::Cursor;

struct BoxHeader {
  std::string type;
  uint64_t header_size = 8;
  uint64_t size = 0;  // with the header
};

// `room` is how many bytes remain from the box's start. Empty if there is no valid header.
std::optional<BoxHeader> parse_box_header(ByteView head, uint64_t room);

struct Box {
  std::string type;
  ByteView body;

  // Calls `visit` with each child, in order.
  template <class Visit>
  void each_child(Visit visit) const {
    for (ByteView rest = body; const auto header = parse_box_header(rest, rest.size());) {
      const uint64_t size = std::min<uint64_t>(header->size, rest.size());  // FFmpeg forgives this too
      visit(Box{header->type, rest.subspan(header->header_size, size - header->header_size)});
      rest = rest.subspan(size);
    }
  }

  std::optional<Box> find(std::string_view child) const;
  Box get(std::string_view child) const;
};

// A box whose body starts with a version and flags.
struct FullBox : Cursor {
  explicit FullBox(const Box& box)
      : Cursor(box.body), version(u8()), flags(static_cast<uint32_t>(number(3))) {}
  // Times have 64 bits from version 1.
  uint64_t time() { return version == 1 ? u64() : u32(); }
  // The entry count of a table, checked against the bytes that hold it.
  uint32_t count(size_t entry_size);

  uint8_t version;
  uint32_t flags;
};

}  // namespace clipfeed::mp4
