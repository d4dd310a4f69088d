#include "media/references.h"

#include "media/av1.h"

namespace clipfeed::media {
namespace {

constexpr uint64_t most_bytes = 16 << 20;  // that readers surely keep, so that nothing is fetched twice

// The uncompressed header, in section 6.2 of VP9's specification.
CodedFrames vp9_frames(ByteView packet) {
  if (packet.empty() || (packet.back() & 0xE0) == 0xC0) return {};  // a superframe
  CodedFrame frame{.bytes = {0, packet.size()}};
  BitReader in(packet, BitReader::unescaped);
  in.bits(2);
  if (in.bits(2) == 3) in.flag();  // profile 3 has one more bit
  if (in.flag()) return {};        // it shows an older frame
  const bool key = !in.flag();
  frame.shown = in.flag();
  const bool error_resilient = in.flag();
  if (!frame.shown || !(key || error_resilient)) return {};
  frame.refreshes = key ? 0xFF : static_cast<uint8_t>(in.bits(8));
  for (int i = 0; !key && i < 3; ++i) frame.reads |= static_cast<uint8_t>(1 << (in.bits(4) >> 1));
  return std::vector{frame};
}

std::optional<std::vector<std::vector<CodedFrame>>> frames_of(const Coding& coding, PacketReader& reader,
                                                              const Slice& slice) {
  std::vector<std::vector<CodedFrame>> all;
  Av1Parser av1;
  for (const uint32_t packet : slice.packets) {
    const ByteView data = reader.read(packet);
    CodedFrames frames;
    try {
      frames = coding.codec == "av1" ? av1.frames(data) : vp9_frames(data);
    } catch (const FormatError&) {
      // The decoder will say what is wrong with it.
    }
    if (!frames || std::ranges::count(*frames, true, &CodedFrame::shown) != 1) return {};
    all.push_back(std::move(*frames));
  }
  return all;
}

}  // namespace

ByteView Extent::of(ByteView packet) const {
  if (offset > packet.size() || size > packet.size() - offset)
    throw FormatError("a packet changed while the file was being read");
  return packet.subspan(offset, size);
}

std::optional<std::vector<std::vector<Extent>>> needed_parts(const Coding& coding, PacketReader& reader,
                                                             const Slice& slice) {
  if ((coding.codec != "av1" && coding.codec != "vp9") || slice.size > most_bytes) return {};
  const auto frames = frames_of(coding, reader, slice);
  if (!frames) return {};
  std::vector<std::vector<Extent>> parts(frames->size());
  unsigned slots = 0;  // those whose present pictures a needed frame reads
  for (size_t i = frames->size(); i-- > 0;) {
    const bool wanted = slice.wanted.contains(slice.display_indices[i]);
    for (auto frame = (*frames)[i].rbegin(); frame != (*frames)[i].rend(); ++frame) {
      if (!frame->always_needed && !(wanted && frame->shown) && !(frame->refreshes & slots)) continue;
      slots = (slots & ~unsigned{frame->refreshes}) | frame->reads;
      parts[i].push_back(frame->bytes);
    }
    std::ranges::reverse(parts[i]);
  }
  return parts;
}

}  // namespace clipfeed::media
