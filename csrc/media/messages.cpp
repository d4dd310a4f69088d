#include "media/messages.h"

#include <cmath>
#include <numbers>

#include "media/nal.h"

namespace clipfeed::media {
namespace {

constexpr uint64_t user_data = 5, recovery_point = 6, display_orientation = 47, alternative_transfer = 147;

uint64_t read_number(BitReader& in) {
  uint64_t sum = 0, byte = 255;
  while (byte == 255) sum += byte = in.bits(8);
  return sum;
}

// The picture is mirrored first, and then turned anticlockwise.
std::optional<Matrix> read_orientation(BitReader in) {
  if (in.flag()) return {};  // cancelled
  const double x = in.flag() ? -1 : 1, y = in.flag() ? -1 : 1;
  const double angle = in.bits(16) * std::numbers::pi / 32768;
  return Matrix{x * std::cos(angle), -x * std::sin(angle), y * std::sin(angle), y * std::cos(angle)};
}

}  // namespace

bool Messages::read(ByteView payload) {
  bool has_user_data = false;
  BitReader in(payload);
  try {
    while (in.bytes_left() > 1) {  // the last only ends the unit
      const uint64_t type = read_number(in), size = read_number(in);
      has_user_data |= type == user_data;
      if (type == recovery_point) recovers_at_once = BitReader(in).unsigned_golomb() == 0;
      if (type == display_orientation) orientation = read_orientation(in);
      if (type == alternative_transfer) {
        if (const auto code = static_cast<int>(BitReader(in).bits(8)); code != 2) transfer = code;
      }
      in.skip_bytes(size);
    }
  } catch (const FormatError&) {
    // Decoders ignore broken messages too.
  }
  return has_user_data;
}

}  // namespace clipfeed::media
