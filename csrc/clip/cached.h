// An entry of the frame cache: a whole video, decoded at one scale. docs/formats.md gives the format.
#pragma once

#include <array>
#include <optional>

#include "io/byte_source.h"

namespace clipfeed::clip {

struct CachedVideo {
  uint64_t identity = 0;  // of the file that it was decoded from
  std::array<int, 2> size{};
  std::vector<double> times;
  std::vector<uint32_t> keyframes;
  std::vector<uint64_t> checksums;  // of the frames

  // Nothing unless it has this version and its size, and its header is undamaged.
  static std::optional<CachedVideo> read(ByteSource& source);
  Bytes header() const;

  uint64_t frame_bytes() const {
    return uint64_t{3} * static_cast<uint64_t>(size[0]) * static_cast<uint64_t>(size[1]);
  }
  uint64_t offset_of(size_t frame) const;
};

// Every clip is checked, and XXH64 would take a third as long as copying it. So Fletcher's sums come first.
uint64_t frame_checksum(ByteView frame);

}  // namespace clipfeed::clip
