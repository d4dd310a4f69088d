#include "mp4/description.h"

#include <map>

namespace clipfeed::mp4 {
namespace {

const std::map<std::string_view, std::string_view> codecs{
    {"avc1", "h264"},   {"avc3", "h264"},   {"hvc1", "hevc"},   {"hev1", "hevc"},   {"dvh1", "hevc"},
    {"dvhe", "hevc"},   {"vp09", "vp9"},    {"av01", "av1"},    {"mp4v", "mpeg4"},  {"apco", "prores"},
    {"apcs", "prores"}, {"apcn", "prores"}, {"apch", "prores"}, {"ap4h", "prores"}, {"ap4x", "prores"}};

// Enters an MPEG-4 descriptor (ISO/IEC 14496-1) if the next one has this tag.
std::optional<Cursor> enter_descriptor(Cursor& in, uint8_t tag) {
  if (in.size() < 2 || in.u8() != tag) return {};
  uint64_t size = 0;
  for (int i = 0, more = 1; i < 4 && more; ++i) {
    const uint8_t byte = in.u8();
    size = size << 7 | (byte & 127);
    more = byte & 128;
  }
  return Cursor(in.take(std::min<uint64_t>(size, in.size())));
}

// "mp4v" also wraps MPEG-2 and JPEG; those have no MPEG-4 set-up.
Bytes read_mpeg4_setup(const Box& esds) {
  FullBox in(esds);
  auto stream = enter_descriptor(in, 3);
  if (!stream || (stream->number(3) & 0xE0)) return {};
  auto decoder = enter_descriptor(*stream, 4);
  if (!decoder || decoder->take(13)[0] != 0x20) return {};
  const auto setup = enter_descriptor(*decoder, 5);
  return setup ? Bytes(setup->rest().begin(), setup->rest().end()) : Bytes();
}

void read_extension(const Box& box, media::Coding& coding) {
  Cursor in(box.body);
  if (box.type == "avcC" || box.type == "hvcC" || box.type == "av1C") {
    coding.extradata.assign(box.body.begin(), box.body.end());
  } else if (box.type == "esds") {
    coding.extradata = read_mpeg4_setup(box);
  } else if (box.type == "pasp" && in.size() >= 8) {
    const double width = in.u32(), height = in.u32();
    if (height > 0) coding.pixel_aspect = width / height;
  } else if (box.type == "colr" && in.size() >= 10 && in.u32() >> 8 == 0x6E636C) {  // "nclx" or "nclc"
    coding.colour = {in.u16(), in.u16(), in.u16(), in.size() > 0 && (in.u8() & 128)};
  } else if (box.type == "vpcC" && in.size() >= 10 && in.u8() == 1) {
    const bool full_range = in.number(6) & 1;
    coding.colour = {in.u8(), in.u8(), in.u8(), full_range};
  }
}

}  // namespace

std::optional<media::Coding> read_description(const Box& stsd) {
  FullBox table(stsd);
  if (table.u32() != 1) return {};
  std::optional<Box> entry;
  Box{"stsd", table.rest()}.each_child([&](const Box& box) { entry = entry.value_or(box); });
  if (!entry) throw FormatError("its header is damaged: the video track has no description");
  if (entry->type == "encv") throw FormatError("it is encrypted");
  const auto codec = codecs.find(entry->type);
  if (codec == codecs.end()) return {};

  media::Coding coding;
  coding.codec = codec->second;
  coding.tag = entry->type;
  Cursor in(entry->body);
  in.take(24);
  coding.width = in.u16();
  coding.height = in.u16();
  in.take(50);
  Box{entry->type, in.rest()}.each_child([&](const Box& box) { read_extension(box, coding); });
  if (coding.extradata.empty() && (coding.has_units() || coding.codec == "mpeg4")) return {};
  return coding;
}

}  // namespace clipfeed::mp4
