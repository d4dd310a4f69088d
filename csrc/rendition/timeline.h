// What a rendition keeps of its original, so that windows are chosen without opening that.
// docs/formats.md gives the format.
#pragma once

#include <optional>
#include <string>

#include "io/byte_source.h"

namespace clipfeed::rendition {

struct Timeline {
  static constexpr size_t identity_digits = 32;

  uint64_t stamp = 0;    // of the version of the file that it was made from
  std::string identity;  // names the stretches; hexadecimal
  std::vector<double> times;
  std::vector<uint32_t> keyframes;

  // Nothing unless it is undamaged and has so many frames.
  static std::optional<Timeline> read(ByteSource& source, uint64_t frames);
  Bytes write() const;
};

}  // namespace clipfeed::rendition
