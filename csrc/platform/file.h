// A local file as a byte source.
#pragma once

#include <filesystem>
#include <memory>

#include "io/byte_source.h"

namespace clipfeed {

class File : public ByteSource {
 public:
  // Nothing unless it is a regular file that opens.
  static std::unique_ptr<File> open(const std::filesystem::path& path);

  // It changes when the file does. It is 0 where the system does not tell.
  uint64_t version = 0;

  Bytes read(uint64_t offset, uint64_t size) final;
  void read_into(uint64_t offset, std::span<uint8_t> out) override = 0;
};

}  // namespace clipfeed
