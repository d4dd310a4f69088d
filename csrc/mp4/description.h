// The sample description: which codec a track uses, and how it is set up.
#pragma once

#include "media/coding.h"
#include "mp4/box.h"

namespace clipfeed::mp4 {

// Empty for a codec that we leave to FFmpeg's demuxer, or a track that switches between descriptions.
std::optional<media::Coding> read_description(const Box& stsd);

}  // namespace clipfeed::mp4
