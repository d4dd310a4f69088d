// The window planner: which packets a set of frames depends on. See docs/architecture.md for the rules.
#pragma once

#include "media/packet_reader.h"

namespace clipfeed::media {

// Packets that a fresh decoder can take from first to last.
struct Slice {
  std::vector<uint32_t> packets;                     // in decode order
  std::vector<uint32_t> display_indices;             // each packet's place in display order
  std::map<uint32_t, std::vector<uint32_t>> wanted;  // from a display index to the frames that it shows
  Bytes preamble;     // headers from earlier packets; goes in front of the first
  uint64_t size = 0;  // of the packets, in bytes
  // The timestamps do not give the display order: a picture's display index is its place in the decoder's
  // output.
  bool counted = false;
  bool starts_on_idr = false;
  bool has_radl = false;
  bool changes_sequence = false;  // the size or the format may differ from the track's
  bool leaves_no_trace = false;   // after it and a flush, a decoder is as good as new
};

// `frames` may come in any order. Throws std::out_of_range for one that the track lacks.
// `strict` enters H.264 only at IDR pictures: error detection takes any other entry for damage.
std::vector<Slice> plan_slices(const Track& track, PacketReader& reader, const std::vector<uint32_t>& frames,
                               bool strict);

}  // namespace clipfeed::media
