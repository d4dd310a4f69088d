#include "media/picture.h"

namespace clipfeed::media {
namespace {

void inspect_h264(const Coding& coding, const std::vector<ByteView>& units, Picture& picture) {
  bool intra = true;
  int fields = 0;
  for (const ByteView unit : units) {
    const int type = coding.unit_type(unit);
    if (type == 6 && picture.messages.read(unit.subspan(1))) {
      append_unit(picture.encoder_note, unit, coding.nal_length_size);
    }
    if (type != 1 && type != 2 && type != 5) continue;
    BitReader in(unit.subspan(1));
    const bool first_slice = in.unsigned_golomb() == 0;
    const uint32_t slice_type = in.unsigned_golomb();
    if (slice_type > 9) throw FormatError("a slice has an unknown type");
    if (first_slice && coding.h264 && coding.h264->interlaced) {
      in.unsigned_golomb();
      in.bits(coding.h264->frame_number_bits);
      if (in.flag()) ++fields;
    }
    if (fields < 2) intra &= slice_type % 5 == 2;  // a keyframe's second field may refer to its first
    picture.shown = true;
    picture.idr |= type == 5;
    picture.reference |= (unit[0] & 0x60) != 0;
    picture.bidirectional |= slice_type % 5 == 1;
  }
  picture.irregular = fields == 1;
  // Pictures after an ordinary I picture may still refer to ones before it.
  picture.entry_point = picture.idr || (picture.shown && intra && picture.messages.recovers_at_once);
}

void inspect_hevc(const Coding& coding, const std::vector<ByteView>& units, Picture& picture) {
  picture.entry_point = false;
  for (const ByteView unit : units) {
    const int type = coding.unit_type(unit);
    if (coding.is_hevc_message(unit)) picture.messages.read(unit.subspan(2));
    if (type > 31 || unit.size() < 2 || (unit[0] & 1) || unit[1] >> 3) continue;  // not a base layer slice
    picture.shown = true;
    picture.entry_point = type >= 16 && type <= 23;
    picture.idr = type == 19 || type == 20;
    picture.trailing = type <= 5;
    picture.radl = type == 6 || type == 7;
    picture.reference |= type > 14 || type % 2 == 1 || (unit[1] & 7) - 1 < coding.top_temporal_layer;
    picture.bidirectional = true;  // only the sequence header could say otherwise
  }
}

Picture inspect_units(const Coding& coding, ByteView packet, bool partial) {
  const auto units = split_units(packet, coding.nal_length_size, partial);
  if (units.empty()) throw FormatError("it holds no NAL unit");
  Picture picture;
  picture.shown = false;
  picture.reference = false;
  for (const ByteView unit : units) {
    if (unit[0] & 0x80) throw FormatError("a NAL unit has its forbidden bit set");
    const int type = coding.unit_type(unit);
    if (coding.is_h264() ? type == 7 || type == 8 : type >= 32 && type <= 34) {
      append_unit(picture.parameter_sets, unit, coding.nal_length_size);
    }
    if (coding.is_sequence(unit)) picture.sequence_unit.assign(unit.begin(), unit.end());
  }
  (coding.is_h264() ? inspect_h264 : inspect_hevc)(coding, units, picture);
  return picture;
}

Picture inspect_mpeg4(ByteView packet) {
  Picture picture;
  int planes = 0;
  for (const ByteView unit : split_units(packet, 0)) {
    if (unit[0] != 0xB6 || unit.size() < 2) continue;
    ++planes;
    picture.entry_point = unit[1] >> 6 == 0;
    picture.bidirectional |= unit[1] >> 6 == 2;
  }
  picture.irregular = planes != 1 || packet.size() <= mpeg4_placeholder_bytes;
  return picture;
}

Picture inspect_vpx(const Coding& coding, ByteView packet) {
  Picture picture;
  if (coding.codec == "vp8") {
    picture.entry_point = !(packet[0] & 1);
    picture.shown = packet[0] >> 4 & 1;
    return picture;
  }
  const int flags = (packet[0] & 0x30) == 0x30 ? packet[0] << 1 : packet[0];  // profile 3 has one more bit
  const bool shows_older = flags & 8, superframe = (packet.back() & 0xE0) == 0xC0;
  picture.entry_point = !shows_older && !(flags & 4);
  picture.shown = shows_older || superframe || (flags & 2);
  return picture;
}

}  // namespace

Picture inspect(const Coding& coding, ByteView packet, bool partial) {
  if (packet.empty()) throw FormatError("it is empty");
  if (coding.has_units()) return inspect_units(coding, packet, partial);
  if (coding.codec == "mpeg4") return inspect_mpeg4(packet);
  if (coding.codec == "vp8" || coding.codec == "vp9") return inspect_vpx(coding, packet);
  return {};
}

}  // namespace clipfeed::media
