// One 512-byte tar header, and the records that extend it.
#pragma once

#include <optional>
#include <string>

#include "io/byte_source.h"

namespace clipfeed::tar {

inline constexpr uint64_t block_bytes = 512;

struct Header {
  char type;
  std::string name;
  std::string link;
  uint64_t size;
};

// What PAX records and GNU long names say about the next member.
struct Overrides {
  std::optional<std::string> name;
  std::optional<std::string> link;
  std::optional<uint64_t> size;
  bool sparse = false;
};

// Nothing when `block` is not a whole header with a right checksum and a valid size.
std::optional<Header> parse_header(ByteView block);

// False when the records are malformed.
bool parse_pax(ByteView records, Overrides& overrides);

std::string text_before_nul(ByteView field);

}  // namespace clipfeed::tar
