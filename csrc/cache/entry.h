// Reads an entry of the latent cache into its places in a batch.
#pragma once

#include <filesystem>

#include "io/byte_source.h"

namespace clipfeed::cache {

struct Slot {
  std::span<uint8_t> memory;
  size_t stored;  // The bytes that come from the file. Zeros follow them.
};

struct Entry {
  std::filesystem::path path;
  uint64_t offset, seed, checksum;
  std::vector<Slot> slots;  // The tensors, as they follow each other in the file.
};

// Whether all could be read, and had the checksum.
bool read(const Entry& entry);

}  // namespace clipfeed::cache
