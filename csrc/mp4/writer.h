// Writes small MP4s: a proxy's stretch, or a slice that decord reads from its start, without seeking.
//
// Note [Blank pictures]
// decord decodes a file's first picture twice, once just to learn its format, and a keyframe is the most
// expensive picture of all. So an H.264 slice that starts on an IDR picture gets a blank one in front. After
// any other start, decord 0.6.0 loses the pictures that are still waiting when the file ends. There, blank
// pictures at the end push them out. Either way the file yields one picture per packet, so a reader that
// counts them knows that none went missing.
#pragma once

#include "media/slice.h"

namespace clipfeed::mp4 {

struct SliceFile {
  Bytes data;
  uint32_t first_display_index = 0;  // the place of the slice's first picture among the file's
  uint32_t pictures = 0;
  size_t depth_offset = 0;  // of the description's colour depth

  // A serial number goes in the depth's ten high bits, which have no meaning. See Note [Whose message].
  static constexpr uint16_t serials = 1 << 10;
  static uint16_t serial_in(uint16_t depth) { return depth >> 6; }
  void set_serial(uint16_t serial);
};

// For H.264 and HEVC.
SliceFile write_slice(const media::Track& track, media::PacketReader& reader, const media::Slice& slice);

// Of packets that lie end to end, in display order. The header comes first.
Bytes write_video(const media::Coding& coding, ByteView packets, const std::vector<uint32_t>& sizes,
                  const std::vector<uint32_t>& keys);

}  // namespace clipfeed::mp4
