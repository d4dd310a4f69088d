// The supplemental enhancement information (SEI) of H.264 and HEVC, as far as it changes what we do.
#pragma once

#include <array>
#include <optional>

#include "io/byte_source.h"

namespace clipfeed::media {

using Matrix = std::array<double, 4>;  // displays (x, y) at (m[0]x + m[2]y, m[1]x + m[3]y)
constexpr Matrix identity_matrix{1, 0, 0, 1};

struct Messages {
  bool recovers_at_once = false;  // as H.264 codes it
  std::optional<Matrix> orientation;
  std::optional<int> transfer;  // replaces the sequence header's, which is there for older displays

  // Adds the messages that follow a unit's header. Returns whether user data is among them.
  bool read(ByteView payload);
};

}  // namespace clipfeed::media
