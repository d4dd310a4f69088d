// Hashes of files' keys. A dataset's split depends on them: never change them.
#pragma once

#include <string_view>

#include "plan/random.h"

namespace clipfeed::plan {

// The second row of a file has the key `a.mp4#2`, and gets the hash of `a.mp4`.
inline uint64_t hash_file_key(std::string_view key, uint64_t seed) {
  const size_t mark = key.find_last_not_of("0123456789");
  if (mark != key.npos && mark + 1 < key.size() && key[mark] == '#') key = key.substr(0, mark);
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const char letter : key) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001B3;
  return Random(Purpose::key, {seed, hash}).next();
}

}  // namespace clipfeed::plan
