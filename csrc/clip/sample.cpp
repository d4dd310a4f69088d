#include "clip/sample.h"

#include <utility>

#include "media/cursor.h"
#include "media/packet_reader.h"
#include "media/table.h"
#include "mp4/box.h"
#include "mp4/reader.h"

namespace clipfeed::clip {
namespace {

// Table k is for a byte that k more follow, so that eight bytes take one step.
constexpr auto crc_tables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

// An MP4 of which only the `moov` box can be read. All that precedes it looks like one empty box.
class HeaderOnly final : public ByteSource {
 public:
  HeaderOnly(ByteSource& source, uint64_t offset, uint64_t size)
      : source_(source), offset_(offset), end_(offset + size) {}
  uint64_t size() const override { return source_.size(); }
  Bytes read(uint64_t offset, uint64_t size) override {
    if (offset >= offset_ && offset < end_) return source_.read(offset, std::min(size, end_ - offset));
    if (offset > 0) throw FormatError("it lies outside the header");
    Bytes box{0, 0, 0, 1, 'f', 'r', 'e', 'e'};
    media::append_number(box, offset_, 8);
    return box;
  }

 private:
  ByteSource& source_;
  uint64_t offset_, end_;
};

}  // namespace

uint32_t digest(ByteSource& source, uint64_t header_offset, uint64_t header_size) {
  const uint64_t size = std::min(header_size, digested_bytes);
  const Bytes bytes = source.read(header_offset + header_size - size, size);
  uint32_t crc = ~0u;
  size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) {
    const uint64_t carried = std::exchange(crc, 0);
    for (size_t i = 0; i < 8; ++i) crc ^= crc_tables[7 - i][(carried >> 8 * i ^ bytes[at + i]) & 255];
  }
  for (; at < bytes.size(); ++at) crc = crc >> 8 ^ crc_tables[0][(crc ^ bytes[at]) & 255];
  return ~crc;
}

std::optional<media::Track> open_track(ByteSource& source, const Record& record, bool remote) {
  if (!record.packets.empty()) return media::read_table(record.packets);
  if (record.header_offset == 0) return mp4::read_track(source, remote);
  HeaderOnly header(source, record.header_offset, record.header_size);
  return mp4::read_track(header, remote);
}

bool find_parameter_sets(ByteSource& source, media::Track& track) {
  media::RangeReader reader(track, source, true);
  bool learnt = false;
  for (size_t i = 1; i < track.keys.size(); ++i) {
    media::Packet& packet = track.packets[track.keys[i]];
    if (!packet.parameter_sets) continue;
    try {
      const media::Picture picture = media::peek(track, reader, track.keys[i]);
      if (i == 1 && !picture.sequence_unit.empty()) break;  // the stream repeats them, so no clip looks back
      packet.parameter_sets = !picture.parameter_sets.empty();
      learnt |= !packet.parameter_sets;
    } catch (const FormatError&) {
      // Only the clips that need this packet are damaged.
    }
  }
  return learnt;
}

std::optional<std::array<uint64_t, 2>> find_sufficient_header(ByteSource& source, const media::Track& track) {
  try {
    for (uint64_t offset = 0, size = 0; offset < source.size(); offset += size) {
      const auto box = mp4::parse_box_header(source.read(offset, 16), source.size() - offset);
      if (!box || (size = box->size) > source.size() - offset) break;
      if (box->type != "moov") continue;
      HeaderOnly header(source, offset, box->size);
      const auto alone = offset ? mp4::read_track(header, true) : std::nullopt;
      if (alone && media::write_table(*alone) == media::write_table(track))
        return std::array{offset, box->size};
      break;
    }
  } catch (const FormatError&) {
    // It needs more, as a fragmented file does.
  }
  return {};
}

}  // namespace clipfeed::clip
