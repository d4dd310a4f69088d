#include "cache/checksum.h"

#include <bit>
#include <cstring>

namespace clipfeed::cache {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F, kPrime3 = 0x165667B19E3779F9,
                   kPrime4 = 0x85EBCA77C2B2AE63, kPrime5 = 0x27D4EB2F165667C5;

template <class Word>
uint64_t take(ByteView& data) {
  Word word;
  std::memcpy(&word, data.data(), sizeof word);
  data = data.subspan(sizeof word);
  return word;
}

uint64_t mix(uint64_t lane, uint64_t word) { return std::rotl(lane + word * kPrime2, 31) * kPrime1; }

uint64_t xxh64(ByteView data, uint64_t seed) {
  const uint64_t size = data.size();
  uint64_t hash = seed + kPrime5;
  if (size >= 32) {
    uint64_t a = seed + kPrime1 + kPrime2, b = seed + kPrime2, c = seed, d = seed - kPrime1;
    while (data.size() >= 32) {
      a = mix(a, take<uint64_t>(data));
      b = mix(b, take<uint64_t>(data));
      c = mix(c, take<uint64_t>(data));
      d = mix(d, take<uint64_t>(data));
    }
    hash = std::rotl(a, 1) + std::rotl(b, 7) + std::rotl(c, 12) + std::rotl(d, 18);
    for (const uint64_t lane : {a, b, c, d}) hash = (hash ^ mix(0, lane)) * kPrime1 + kPrime4;
  }
  hash += size;
  while (data.size() >= 8) hash = std::rotl(hash ^ mix(0, take<uint64_t>(data)), 27) * kPrime1 + kPrime4;
  if (data.size() >= 4) hash = std::rotl(hash ^ take<uint32_t>(data) * kPrime1, 23) * kPrime2 + kPrime3;
  while (!data.empty()) hash = std::rotl(hash ^ take<uint8_t>(data) * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

}  // namespace

uint64_t checksum(ByteView data, uint64_t seed) {
  for (size_t at = 0; at < data.size(); at += kBlockBytes) {
    seed = xxh64(data.subspan(at, std::min(kBlockBytes, data.size() - at)), seed);
  }
  return seed;
}

}  // namespace clipfeed::cache
