#include "media/packet_reader.h"

#include "media/limits.h"

namespace clipfeed::media {
namespace {

constexpr uint64_t head_bytes = 4096;
constexpr uint64_t max_range_bytes = 8 << 20;
constexpr uint64_t max_kept_bytes = 32 << 20;

std::string label(uint32_t packet) { return "packet " + std::to_string(packet); }

const Packet& whole_packet(const Track& track, uint32_t index) {
  const Packet& packet = track.packets.at(index);
  if (packet.missing)
    throw FormatError("it is truncated: " + label(index) + " lies past the end of the file");
  if (packet.size > max_packet_bytes) {
    throw FormatError(label(index) + " is past the limit of " + std::to_string(max_packet_bytes) + " bytes");
  }
  return packet;
}

}  // namespace

RangeReader::RangeReader(const Track& track, ByteSource& source, bool remote)
    : track_(track), source_(source), max_gap_(remote ? 1 << 20 : 1 << 15) {}

ByteView RangeReader::find(const Packet& packet) const {
  auto range = ranges_.upper_bound(packet.offset);
  if (range == ranges_.begin()) return {};
  const auto& [offset, bytes] = *--range;
  if (packet.offset - offset + packet.size > bytes.size()) return {};
  return ByteView(bytes).subspan(packet.offset - offset, packet.size);
}

ByteView RangeReader::read(uint32_t index) {
  const Packet& packet = whole_packet(track_, index);
  if (const ByteView kept = find(packet); kept.size() == packet.size) return kept;
  uint64_t end = packet.offset + packet.size;
  for (size_t i = size_t{index} + 1; i <= expected_ && i < track_.packets.size(); ++i) {
    const Packet& next = track_.packets[i];
    if (next.missing || next.offset < end || next.offset - end > max_gap_) break;
    if (next.offset + next.size - packet.offset > max_range_bytes) break;
    end = next.offset + next.size;
  }
  if (kept_bytes_ + (end - packet.offset) > max_kept_bytes) {
    ranges_.clear();
    kept_bytes_ = 0;
  }
  kept_bytes_ += end - packet.offset;
  ranges_[packet.offset] = source_.read(packet.offset, end - packet.offset);
  return find(packet);
}

ByteView RangeReader::read_head(uint32_t index) {
  const Packet& packet = whole_packet(track_, index);
  if (const ByteView kept = find(packet); !kept.empty()) return kept;
  return head_ = source_.read(packet.offset, std::min<uint64_t>(packet.size, head_bytes));
}

Picture examine(const Track& track, PacketReader& reader, uint32_t packet) {
  const ByteView data = reader.read(packet);
  try {
    Picture picture = inspect(track.coding, data);
    if (!picture.shown && !track.packets[packet].hidden) throw FormatError("it holds no picture");
    return picture;
  } catch (const FormatError& error) {
    throw FormatError(label(packet) + " is damaged: " + error.what());
  }
}

Picture peek(const Track& track, PacketReader& reader, uint32_t packet) {
  if (track.coding.has_units()) {
    const ByteView head = reader.read_head(packet);
    try {
      Picture picture = inspect(track.coding, head, true);
      if (picture.shown && !picture.irregular) return picture;
    } catch (const FormatError&) {
      // The head may have ended inside a header; the whole packet decides.
    }
  }
  return examine(track, reader, packet);
}

}  // namespace clipfeed::media
