#include "tar/index.h"

#include <string_view>
#include <unordered_map>
#include <utility>

#include "io/read_ahead.h"
#include "tar/header.h"

namespace clipfeed::tar {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t max_extension = 16 << 20;  // of PAX records or a long name
constexpr uint64_t max_padding = 16 << 20;    // more zeros are the unwritten part of a download
constexpr uint64_t max_trailer = 16 << 20;    // after the end marker, such as a signature

[[noreturn]] void damaged(const std::string& cause, uint64_t offset) {
  throw FormatError("the tar archive is damaged: " + cause + " at byte " + std::to_string(offset));
}

void refuse_compressed(ByteView head) {
  static constexpr std::pair<std::string_view, const char*> magics[] = {
      {"\x1f\x8b"sv, "gzip"},        {"BZh"sv, "bzip2"},
      {"\xfd\x37zXZ"sv, "xz"},       {"\x28\xb5\x2f\xfd"sv, "zstd"},
      {"\x04\x22\x4d\x18"sv, "lz4"}, {"PK\x03\x04"sv, "zip"}};
  const std::string text = text_before_nul(head);
  for (const auto& [magic, name] : magics) {
    if (text.starts_with(magic)) {
      throw FormatError(std::string("is compressed with ") + name +
                        ", so its members cannot be read in place; store it as a plain .tar");
    }
  }
}

bool is_zero(ByteView block) {
  return std::all_of(block.begin(), block.end(), [](uint8_t byte) { return byte == 0; });
}

bool is_extension(char type) { return "xXgLK"sv.find(type) != std::string_view::npos; }

// Links, devices, folders and pipes have no data, whatever their size field says.
bool has_data(char type) { return type < '1' || type > '6'; }

// Before ustar, a folder was a file whose name ends in a slash.
bool is_file(const Header& header) {
  return (header.type == '0' || header.type == '\0' || header.type == '7') && !header.name.ends_with('/');
}

void apply(Overrides overrides, Header& header) {
  if (overrides.name) header.name = std::move(*overrides.name);
  if (overrides.link) header.link = std::move(*overrides.link);
  if (overrides.size) header.size = *overrides.size;
  if (overrides.sparse || header.type == 'S') {
    throw FormatError("holds a sparse file, which cannot be read in place; pack it without --sparse");
  }
  if (!has_data(header.type)) header.size = 0;
}

// Zeros in place of a header look like an end marker, but the archive then goes on, or ends in its own.
bool goes_on(ReadAhead& reader, uint64_t offset, uint64_t size) {
  if (size - offset > max_trailer) return true;
  for (; offset + block_bytes <= size; offset += block_bytes) {
    const ByteView block = reader.view(offset, block_bytes);
    if (parse_header(block) || (offset + block_bytes == size && is_zero(block))) return true;
  }
  return false;
}

}  // namespace

Listing list_members(ByteSource& source, uint64_t cheap_gap) {
  ReadAhead reader(source, cheap_gap);
  std::vector<Member> members;
  std::unordered_map<std::string, size_t> positions;
  Overrides overrides;
  uint64_t offset = 0, padding = 0;

  while (offset < source.size() && padding <= max_padding) {
    const ByteView block = reader.view(offset, block_bytes);
    // Zeros end an archive, but `cat` may have put another after it, and damage can be zeros too.
    if (is_zero(block)) {
      padding += block.size();
      offset += block_bytes;
      continue;
    }
    std::optional<Header> header = parse_header(block);
    if (!header) {
      // What follows the end marker is no part of the archive, unless members lie beyond it too.
      if (padding >= 2 * block_bytes && !goes_on(reader, offset, source.size())) break;
      if (offset == 0) refuse_compressed(block);
      if (offset == 0) throw FormatError("is not a tar archive");
      if (block.size() < block_bytes) return {std::move(members), true};
      damaged("a bad header", offset);
    }
    padding = 0;
    if (!is_extension(header->type)) apply(std::exchange(overrides, {}), *header);
    const uint64_t data = offset + block_bytes;
    if (header->size > source.size() - data) break;

    if (is_extension(header->type)) {
      if (header->size > max_extension) damaged("an extended header of more than 16 MiB", offset);
      const ByteView body = reader.view(data, header->size);
      if (header->type == 'L') {
        overrides.name = text_before_nul(body);
      } else if (header->type == 'K') {
        overrides.link = text_before_nul(body);
      } else if (header->type != 'g' && !parse_pax(body, overrides)) {
        damaged("a bad PAX record", offset);
      }
    } else if (is_file(*header)) {
      positions[header->name] = members.size();
      members.push_back({header->name, data, header->size});
    } else if (header->type == '1') {
      const auto found = positions.find(header->link);
      if (found == positions.end()) damaged("a hard link to no earlier file", offset);
      const size_t target = found->second;
      positions[header->name] = target;
      members.push_back({header->name, members[target].offset, members[target].size});
    }
    offset = data + (header->size + block_bytes - 1) / block_bytes * block_bytes;
  }
  return {std::move(members), padding < block_bytes || padding > max_padding};
}

}  // namespace clipfeed::tar
