// A track in a few bytes for each packet, which the index keeps for files that cannot be opened cheaply.
// docs/formats.md gives the format.
#pragma once

#include "media/track.h"

namespace clipfeed::media {

// The packets' offsets must be known.
Bytes write_table(const Track& track);
Track read_table(ByteView table);

}  // namespace clipfeed::media
