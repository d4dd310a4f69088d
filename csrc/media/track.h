// One video track: its packets in decode order, and which of them make which frame.
#pragma once

#include <optional>

#include "media/coding.h"
#include "media/sound.h"

namespace clipfeed::media {

struct Packet {
  uint64_t offset = 0;
  int64_t pts = 0;
  uint32_t size = 0;
  bool key = false;
  bool hidden = false;          // may be a reference, but is never a frame
  bool missing = false;         // the file ends before it does
  bool parameter_sets = false;  // it may hold some that later keyframes rely on
};

// Shows the packets whose timestamps lie in [begin, end).
struct Edit {
  int64_t begin = 0, end = 0;
  double shift = 0;  // the ticks that take those timestamps to the clock that all tracks share
};

struct Track {
  Coding coding;
  Matrix matrix = identity_matrix;
  double tick = 0;            // seconds per unit of the timestamps
  int64_t last_duration = 0;  // as the container states it
  std::vector<Packet> packets;
  std::vector<Edit> edits;  // none: show everything
  bool truncated = false;
  bool in_mp4 = false;  // its own header has said all that a decoder needs
  std::optional<SoundIndex> sound;

  // Filled by number_frames.
  std::vector<uint32_t> frames;  // each frame's packet
  std::vector<double> times;     // each frame's seconds since the first
  double duration = 0;
  // For each edit's first frame: its entry in `times`, and its seconds on the clock that all tracks share.
  std::vector<std::pair<double, double>> anchors;
  std::vector<uint32_t> keys;  // the packets that are flagged as keyframes
  uint32_t reorder_depth = 0;
  // The timestamps never decrease, although the codec may reorder: they may not be the display order.
  bool order_unknown = false;
};

class PacketReader;

// Returns false where packets and frames do not pair up, so that only decoding can number the frames.
bool number_frames(Track& track, PacketReader& reader);

// The frames whose packets are flagged as keyframes.
std::vector<uint32_t> keyframes(const Track& track);

// The positions of these timestamps, in display order.
std::vector<uint32_t> display_order(const std::vector<int64_t>& timestamps);

}  // namespace clipfeed::media
