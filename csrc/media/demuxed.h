// Builds a track from another demuxer's packets, so that every container shares one planner.
#pragma once

#include "media/track.h"

namespace clipfeed::media {

// Returns false if the packet shows that packets and frames do not pair up.
bool add_packet(Track& track, ByteView data, int64_t pts, bool key, bool hidden);

}  // namespace clipfeed::media
