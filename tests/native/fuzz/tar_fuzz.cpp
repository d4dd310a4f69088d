// Any bytes are refused, or listed as members that lie inside them, however far the reader reads ahead.
#include <numeric>
#include <optional>

#include "require.h"
#include "tar/header.h"
#include "tar/index.h"

namespace {

using namespace clipfeed;

// Hardly any mutation would get past a checksum. Writers end that field with a space.
void repair_checksums(Bytes& archive) {
  for (size_t at = 0; at + tar::block_bytes <= archive.size(); at += tar::block_bytes) {
    uint8_t* block = &archive[at];
    if (block[155] != ' ') continue;
    std::fill_n(block + 148, 8, ' ');
    std::snprintf(reinterpret_cast<char*>(block + 148), 7, "%06o",
                  std::accumulate(block, block + tar::block_bytes, 0u) & 0777777);
  }
}

std::optional<tar::Listing> list(ByteView archive, uint64_t cheap_gap) {
  MemorySource source(archive);
  try {
    return tar::list_members(source, cheap_gap);
  } catch (const FormatError&) {
    return {};
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Bytes archive(data, data + size);
  repair_checksums(archive);
  const auto near = list(archive, 0), far = list(archive, 1 << 20);
  require(near.has_value() == far.has_value(), "reading ahead does not change what is refused");
  if (!near) return 0;
  const auto same = [](const tar::Member& a, const tar::Member& b) {
    return a.name == b.name && a.offset == b.offset && a.size == b.size;
  };
  require(near->truncated == far->truncated && std::ranges::equal(near->members, far->members, same),
          "reading ahead does not change the listing");
  for (const tar::Member& member : near->members) {
    require(member.offset <= size && member.size <= size - member.offset, "a member lies in the archive");
  }
  return 0;
}
