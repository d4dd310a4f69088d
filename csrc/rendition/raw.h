// A stretch of the frame cache: each frame's planes, and then their checksum.
#pragma once

#include <filesystem>
#include <fstream>

#include "rendition/stretch.h"

namespace clipfeed::rendition {

uint64_t raw_bytes(const Stretch& stretch);
void read_raw(const Stretch& stretch, ByteSource& file, const Take& take);

class RawMaker final : public Maker {
 public:
  // The file exists, and has its size.
  RawMaker(Stretch stretch, const std::filesystem::path& path);
  // Whether all of it was written.
  bool finish();

 private:
  void take(uint32_t frame, ByteView picture) override;

  std::fstream file_;
};

}  // namespace clipfeed::rendition
