#include "mp4/channels.h"

namespace clipfeed::mp4 {
namespace {

// The body of the MPEG-4 descriptor that comes next (ISO/IEC 14496-1).
Cursor descriptor(Cursor& in) {
  in.u8();
  size_t size = 0;
  for (int i = 0, byte = 0x80; i < 4 && (byte & 0x80); ++i) {
    byte = in.u8();
    size = size << 7 | (byte & 0x7F);
  }
  return Cursor(in.take(std::min(size, in.size())));
}

int of_mpeg4(const Box& esds, int stated) {
  FullBox in(esds);
  Cursor stream = descriptor(in);
  if (stream.number(3) & 0xE0) return 0;  // rare fields follow
  Cursor decoder = descriptor(stream);
  const int codec = decoder.u8();
  if (codec != 0x40 && (codec < 0x66 || codec > 0x68)) return stated;  // not AAC
  decoder.take(12);
  Cursor setup = descriptor(decoder);
  const uint64_t head = setup.number(2), profile = head >> 11, rate = head >> 7 & 15, layout = head >> 3 & 15;
  if (profile == 31 || rate == 15 || layout > 7) return 0;
  // FFmpeg makes stereo of mono HE-AAC, which its profile or an extension announces.
  constexpr uint64_t has_sbr = 0x2B7 << 6 | 5 << 1 | 1;
  if (layout == 1 &&
      (profile == 5 || profile == 29 || (setup.size() >= 3 && setup.number(3) >> 7 == has_sbr)))
    return 2;
  return layout == 7 ? 8 : static_cast<int>(layout);
}

// From three bits for the layout, and one for the bass.
int of_dolby(uint64_t bits) {
  constexpr int channels[] = {2, 1, 2, 3, 3, 4, 4, 5};
  return channels[bits >> 1 & 7] + static_cast<int>(bits & 1);
}

// Many writers state two channels whatever there are, and leave the truth to the codec's own box.
int of_entry(const Box& entry) {
  Cursor in(entry.body);
  in.take(8);
  const uint64_t version = in.number(2);
  in.take(6);
  auto stated = static_cast<int>(in.number(2));
  in.take(version == 1 ? 26 : version == 2 ? 22 : 10);
  if (version == 2) {
    stated = static_cast<int>(in.u32() & 0xFFFF);
    in.take(20);
  }
  const Box children{"", in.rest()}, boxes = children.find("wave").value_or(children);
  if (const auto esds = boxes.find("esds")) return of_mpeg4(*esds, stated);
  if (const auto dac3 = boxes.find("dac3")) return of_dolby(Cursor(dac3->body).number(2) >> 2);
  if (const auto dec3 = boxes.find("dec3")) {
    const uint64_t bits = Cursor(dec3->body).number(5);
    return bits & 0x1E ? 0 : of_dolby(bits >> 8);  // dependent streams add channels
  }
  return entry.type == "samr" || entry.type == "sawb" ? 1 : stated;
}

}  // namespace

int count_channels(const Box& stsd) {
  try {
    FullBox table(stsd);
    if (table.u32() != 1) return 0;
    std::optional<Box> entry;
    Box{"", table.rest()}.each_child([&](const Box& box) { entry = entry.value_or(box); });
    const int channels = entry ? of_entry(*entry) : 0;
    return channels <= 64 ? channels : 0;
  } catch (const FormatError&) {
    return 0;  // damage to the sound is for its reader to report
  }
}

}  // namespace clipfeed::mp4
