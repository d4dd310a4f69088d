#include "media/coding.h"

#include "media/cursor.h"
#include "media/hevc.h"

namespace clipfeed::media {
namespace {

// The parameter sets of an avcC or hvcC record (ISO/IEC 14496-15).
std::vector<ByteView> read_record(Coding& coding) {
  std::vector<ByteView> units;
  Cursor in(coding.extradata);
  const auto take_units = [&](int count) {
    while (count-- > 0) units.push_back(in.take(in.u16()));
  };
  in.take(coding.is_h264() ? 4 : 21);
  coding.nal_length_size = (in.u8() & 3) + 1;
  if (coding.is_h264()) {
    take_units(in.u8() & 31);
  } else {
    for (int arrays = in.u8(); arrays > 0; --arrays) {
      in.u8();
      take_units(in.u16());
    }
  }
  return units;
}

}  // namespace

void Coding::read_extradata() {
  may_reorder = has_units() || codec == "mpeg4";
  if (!has_units()) return;
  const bool is_record = extradata.size() > 3 && (extradata[0] || extradata[1] || extradata[2] > 1);
  for (const ByteView unit : is_record ? read_record(*this) : split_units(extradata, 0)) {
    if (sequence_unit.empty() && is_sequence(unit)) adopt_sequence(unit);
    if (is_hevc_message(unit)) messages.read(unit.subspan(2));
  }
}

void Coding::adopt_sequence(ByteView unit) {
  while (unit.size() > 3 && unit.back() == 0) unit = unit.first(unit.size() - 1);
  const double known_aspect = pixel_aspect;  // the container's wins, as in FFmpeg
  Sequence& sequence = *this;
  if (is_h264()) {
    sequence = h264.emplace(parse_h264_sequence(unit, colour));
  } else {
    const HevcSequence hevc = parse_hevc_sequence(unit, colour);
    top_temporal_layer = hevc.top_temporal_layer;
    sequence = hevc;
  }
  if (known_aspect > 0) pixel_aspect = known_aspect;
  sequence_unit.assign(unit.begin(), unit.end());
}

}  // namespace clipfeed::media
