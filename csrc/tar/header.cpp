#include "tar/header.h"

#include <charconv>
#include <string_view>

namespace clipfeed::tar {
namespace {

// Leaves room to add offsets and padding without overflow.
constexpr uint64_t max_number = uint64_t{1} << 62;

std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::optional<uint64_t> parse_digits(std::string_view text, int base) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, base);
  if (result.ec != std::errc{} || result.ptr != end || value > max_number) return std::nullopt;
  return value;
}

// Octal text, or GNU's big-endian base 256 for sizes of 8 GiB and more.
std::optional<uint64_t> parse_number(ByteView field) {
  if (field[0] == 0x80) {
    uint64_t value = 0;
    for (const uint8_t byte : field.subspan(1)) {
      if (value >= max_number >> 8) return std::nullopt;
      value = value << 8 | byte;
    }
    return value;
  }
  const std::string text = text_before_nul(field);
  const size_t first = text.find_first_not_of(' ');
  if (first == std::string::npos) return 0;
  return parse_digits(std::string_view(text).substr(first, text.find_last_not_of(' ') + 1 - first), 8);
}

// The checksum's own field counts as spaces. Old writers summed signed bytes.
bool checksum_matches(ByteView block) {
  int64_t unsigned_sum = 0, signed_sum = 0;
  for (size_t i = 0; i < block_bytes; ++i) {
    const uint8_t byte = i >= 148 && i < 156 ? uint8_t{' '} : block[i];
    unsigned_sum += byte;
    signed_sum += static_cast<int8_t>(byte);
  }
  const auto stored = parse_number(block.subspan(148, 8));
  return stored &&
         (static_cast<int64_t>(*stored) == unsigned_sum || static_cast<int64_t>(*stored) == signed_sum);
}

}  // namespace

std::string text_before_nul(ByteView field) {
  const std::string_view text = as_text(field);
  return std::string(text.substr(0, text.find('\0')));
}

std::optional<Header> parse_header(ByteView block) {
  if (block.size() != block_bytes || !checksum_matches(block)) return std::nullopt;
  const auto size = parse_number(block.subspan(124, 12));
  if (!size) return std::nullopt;
  Header header{static_cast<char>(block[156]), text_before_nul(block.first(100)),
                text_before_nul(block.subspan(157, 100)), *size};
  // GNU's magic ends in a space, and its headers keep times where POSIX keeps the prefix.
  if (text_before_nul(block.subspan(257, 6)) == "ustar" && block[345] != 0) {
    header.name = text_before_nul(block.subspan(345, 155)) + '/' + header.name;
  }
  return header;
}

// Each record is "LENGTH KEY=VALUE\n", where LENGTH counts the whole record.
bool parse_pax(ByteView records, Overrides& overrides) {
  std::string_view rest = as_text(records);
  while (!rest.empty() && rest[0] != '\0') {
    const size_t space = rest.find(' ');
    if (space == std::string_view::npos) return false;
    const auto length = parse_digits(rest.substr(0, space), 10);
    if (!length || *length > rest.size() || *length < space + 2 || rest[*length - 1] != '\n') return false;
    const std::string_view record = rest.substr(space + 1, *length - space - 2);
    rest.remove_prefix(*length);

    const size_t equals = record.find('=');
    if (equals == std::string_view::npos) return false;
    const std::string_view key = record.substr(0, equals), value = record.substr(equals + 1);
    if (value.empty()) continue;
    if (key == "path") overrides.name = value;
    if (key == "linkpath") overrides.link = value;
    if (key == "size" && !(overrides.size = parse_digits(value, 10))) return false;
    if (key.starts_with("GNU.sparse.")) overrides.sparse = true;
  }
  return true;
}

}  // namespace clipfeed::tar
