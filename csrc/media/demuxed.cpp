#include "media/demuxed.h"

#include "media/limits.h"
#include "media/picture.h"

namespace clipfeed::media {

bool add_packet(Track& track, ByteView data, int64_t pts, bool key, bool hidden) {
  check_frame_count(track.packets.size() + 1, max_frames);
  if (pts < -max_timestamp || pts > max_timestamp || data.size() > max_packet_bytes) return false;
  Picture picture;
  try {
    picture = inspect(track.coding, data);
  } catch (const FormatError&) {
    // It keeps its frame number, and the reads that need it report the damage.
  }
  track.packets.push_back({.pts = pts,
                           .size = static_cast<uint32_t>(data.size()),
                           .key = key && picture.shown && !data.empty(),
                           .hidden = hidden || !picture.shown || data.empty(),
                           .parameter_sets = !picture.parameter_sets.empty()});
  return !picture.irregular;
}

}  // namespace clipfeed::media
