#include "cache/entry.h"

#include "cache/checksum.h"
#include "platform/file.h"

namespace clipfeed::cache {

bool read(const Entry& entry) {
  const auto file = File::open(entry.path);
  if (!file) return false;
  uint64_t offset = entry.offset, sum = entry.seed;
  for (const auto& [memory, stored] : entry.slots) {
    if (stored > memory.size() || offset > file->size() || stored > file->size() - offset) return false;
    for (size_t at = 0; at < stored; at += kBlockBytes) {
      const auto block = memory.subspan(at, std::min(kBlockBytes, stored - at));
      try {
        file->read_into(offset + at, block);
      } catch (const std::runtime_error&) {
        return false;
      }
      sum = checksum(block, sum);
    }
    std::ranges::fill(memory.subspan(stored), uint8_t{0});
    offset += stored;
  }
  return sum == entry.checksum;
}

}  // namespace clipfeed::cache
