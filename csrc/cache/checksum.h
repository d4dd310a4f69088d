// The checksum of the latent cache's format.
#pragma once

#include "io/byte_source.h"

namespace clipfeed::cache {

// Small enough that a block which has just been read is still in the processor's cache.
constexpr size_t kBlockBytes = 256 << 10;

// XXH64 of each block in turn, seeded with the result for the one before. No bytes leave `seed` as it is.
uint64_t checksum(ByteView data, uint64_t seed);

}  // namespace clipfeed::cache
