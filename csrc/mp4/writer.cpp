#include "mp4/writer.h"

#include "media/cursor.h"
#include "media/limits.h"
#include "mp4/compose.h"

namespace clipfeed::mp4 {
namespace {

using media::append;
using media::append_number;

constexpr uint32_t timescale = 25;  // any will do: each picture lasts one tick
constexpr int colour_depth = 24;
constexpr size_t depth_in_description = 82;
constexpr uint64_t max_file_bytes = uint64_t{1} << 30;

Bytes file_type() { return box("ftyp", {text("isom"), words({0}), text("isom")}); }

// Only what decoding needs. With no rotation or pixel aspect, decord leaves both to us.
Bytes description(const media::Coding& coding) {
  const auto pair = [](int high, int low) {
    return static_cast<uint32_t>(high) << 16 | static_cast<uint32_t>(low);
  };
  const media::Colour& colour = coding.colour;
  Bytes colours =
      words({pair(colour.primaries, colour.transfer), pair(colour.matrix, colour.full_range ? 0x8000 : 0)});
  colours.pop_back();
  return box(
      coding.is_h264() ? "avc1" : "hev1",
      {words({0, 1, 0, 0, 0, 0, pair(coding.width, coding.height), 72 << 16, 72 << 16, 0, 1 << 16}),
       Bytes(30), words({pair(colour_depth, 0xFFFF)}),
       box(coding.is_h264() ? "avcC" : "hvcC", {coding.extradata}), box("colr", {text("nclx"), colours})});
}

// Decode times count the packets; display times are the display indices, delayed so that none precedes its
// decoding. Without any, packets display in their own order.
Bytes index(const Bytes& entry, const std::vector<uint32_t>& sizes,
            const std::vector<uint32_t>& display_indices, const std::vector<uint32_t>& keys,
            uint32_t data_offset) {
  const auto count = static_cast<uint32_t>(sizes.size());
  uint32_t delay = 0;
  for (uint32_t i = 0; i < display_indices.size(); ++i)
    delay = std::max(delay, i - std::min(i, display_indices[i]));
  std::vector<uint32_t> shifts, listed_keys{0, static_cast<uint32_t>(keys.size())};
  for (uint32_t i = 0; i < display_indices.size(); ++i)
    shifts.insert(shifts.end(), {1, display_indices[i] + delay - i});
  for (const uint32_t key : keys) listed_keys.push_back(key + 1);

  const Bytes identity = words({1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30});
  const Bytes tables = box(
      "stbl", {box("stsd", {words({0, 1}), entry}), box("stts", {words({0, 1, count, 1})}),
               shifts.empty() ? Bytes() : box("ctts", {words({0, count}), words(shifts)}),
               box("stss", {words(listed_keys)}), box("stsc", {words({0, 1, 1, count, 1})}),
               box("stsz", {words({0, 0, count}), words(sizes)}), box("stco", {words({0, 1, data_offset})})});
  const Bytes media =
      box("mdia", {box("mdhd", {words({0, 0, 0, timescale, count, 0})}),
                   box("hdlr", {words({0, 0}), text("vide"), Bytes(13)}), box("minf", {tables})});
  return box(
      "moov",
      {box("mvhd", {words({0, 0, 0, timescale, count, 1 << 16, 0, 0, 0}), identity, Bytes(24), words({2})}),
       box("trak", {box("tkhd", {words({3, 0, 0, 1, 0, count}), Bytes(16), identity, Bytes(8)}), media})});
}

}  // namespace

void SliceFile::set_serial(uint16_t serial) {
  data.at(depth_offset) = static_cast<uint8_t>(serial >> 2);
  data.at(depth_offset + 1) = static_cast<uint8_t>(serial << 6 | colour_depth);
}

SliceFile write_slice(const media::Track& track, media::PacketReader& reader, const media::Slice& slice) {
  const media::Coding& coding = track.coding;
  if (slice.size > max_file_bytes) {
    throw FormatError("the packets of this clip are past decord's limit of " +
                      std::to_string(max_file_bytes) + " bytes");
  }
  SliceFile file;
  Bytes& out = file.data;
  out = file_type();
  const size_t mdat = out.size();
  append(out, box("mdat", {}));

  std::vector<uint32_t> sizes, display_indices;
  size_t packet_start = out.size();
  const auto end_packet = [&](uint32_t display_index) {
    sizes.push_back(static_cast<uint32_t>(out.size() - packet_start));
    display_indices.push_back(display_index);
    packet_start = out.size();
  };
  const auto add_blank = [&] {
    media::append_unit(out, coding.sequence_unit, coding.nal_length_size);
    for (const Bytes& unit : media::blank_h264_picture(*coding.h264, 60001 + sizes.size() % 2)) {
      media::append_unit(out, unit, coding.nal_length_size);
    }
    end_packet(static_cast<uint32_t>(sizes.size()));
  };

  if (coding.h264 && slice.starts_on_idr) add_blank();
  file.first_display_index = static_cast<uint32_t>(sizes.size());
  append(out, slice.preamble);
  reader.expect(slice.packets.back());
  for (size_t i = 0; i < slice.packets.size(); ++i) {
    append(out, reader.read(slice.packets[i]));
    end_packet(file.first_display_index + slice.display_indices[i]);
  }
  if (coding.h264 && !slice.starts_on_idr) {
    for (uint32_t i = 0; i < track.reorder_depth + 2; ++i) add_blank();
  }

  const Bytes mdat_size = words({static_cast<uint32_t>(out.size() - mdat)});
  std::copy(mdat_size.begin(), mdat_size.end(), out.data() + mdat);
  const Bytes entry = description(coding);
  // With more keyframes decord would seek.
  const Bytes moov = index(entry, sizes, display_indices, {0}, static_cast<uint32_t>(mdat + 8));
  const auto found = std::search(moov.begin(), moov.end(), entry.begin(), entry.end());
  const auto before_entry = static_cast<size_t>(found - moov.begin());
  file.depth_offset = out.size() + before_entry + depth_in_description;
  append(out, moov);
  file.pictures = static_cast<uint32_t>(sizes.size());
  return file;
}

Bytes write_video(const media::Coding& coding, ByteView packets, const std::vector<uint32_t>& sizes,
                  const std::vector<uint32_t>& keys) {
  if (packets.size() > max_file_bytes) throw FormatError("its packets are too large for one small file");
  const Bytes entry = description(coding);
  Bytes out = file_type();
  const size_t data_offset = out.size() + index(entry, sizes, {}, keys, 0).size() + 8;
  append(out, index(entry, sizes, {}, keys, static_cast<uint32_t>(data_offset)));
  append(out, words({static_cast<uint32_t>(packets.size() + 8)}));
  append(out, text("mdat"));
  append(out, packets);
  return out;
}

}  // namespace clipfeed::mp4
