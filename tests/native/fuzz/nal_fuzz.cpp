// Sequence headers and packets, as another demuxer hands them over.
//
// The input is a codec's number and its extradata, then for each packet its flags, the step from the last
// timestamp and its bytes. Every run of bytes follows a 16-bit length.
#include <array>

#include "fuzz/windows.h"
#include "media/cursor.h"
#include "media/demuxed.h"

namespace {

using namespace clipfeed;

constexpr std::array codecs{"h264", "hevc", "mpeg4", "vp8", "vp9", "av1"};

struct Packets final : media::PacketReader {
  ByteView read(uint32_t packet) override { return all.at(packet); }
  std::vector<Bytes> all;
};

// A copy, so that the sanitizer sees a read past its end.
Bytes take_bytes(media::Cursor& in) {
  const size_t size = in.u16();
  const ByteView bytes = in.take(std::min(size, in.size()));
  return {bytes.begin(), bytes.end()};
}

void read_stream(media::Cursor in) {
  media::Track track;
  track.tick = 0.04;
  track.last_duration = static_cast<int64_t>(in.size() % 8);
  track.coding.codec = codecs[in.u8() % codecs.size()];
  track.coding.extradata = take_bytes(in);
  track.coding.read_extradata();
  Packets packets;
  for (int64_t pts = 0; in.size() >= 4;) {
    const uint8_t flags = in.u8();
    pts += static_cast<int8_t>(in.u8()) * (int64_t{1} << (flags & 4 ? 53 : 0));
    if (!media::add_packet(track, packets.all.emplace_back(take_bytes(in)), pts, flags & 1, flags & 2))
      return;
  }
  if (media::number_frames(track, packets)) check_windows(track, packets);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    read_stream(media::Cursor({data, size}));
  } catch (const FormatError&) {
    // A refusal is a right answer.
  }
  return 0;
}
