// Reads the first video track that is no poster from an MP4 or MOV file's headers.
#pragma once

#include <optional>

#include "media/track.h"

namespace clipfeed::mp4 {

// Empty for another container, and for the rare MP4 that needs FFmpeg's demuxer.
// `remote` says that each read is expensive. `with_sound` fills `Track::sound`, with no further read.
std::optional<media::Track> read_track(ByteSource& source, bool remote, bool with_sound = false);

}  // namespace clipfeed::mp4
