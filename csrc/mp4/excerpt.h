// A header for a few seconds of an audio track. FFmpeg's demuxer would index every sample of the file's own.
#pragma once

#include "io/blocks.h"
#include "mp4/sound.h"

namespace clipfeed::mp4 {

struct Excerpt {
  Bytes header;       // followed by the whole file, it makes an MP4; empty if there are no samples
  int64_t start = 0;  // the first sample's time in the track
};

// The samples that cover these ticks. `file` is told to expect their bytes.
Excerpt cut_sound(const SoundTrack& track, const media::SoundIndex& index, Blocks& file, int64_t begin,
                  int64_t end);

}  // namespace clipfeed::mp4
