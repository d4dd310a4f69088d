// Reads windows of a file's audio track.
#pragma once

#include "media/sound.h"
#include "sound/render.h"

namespace clipfeed::sound {

// Adds the sound to the windows. FFmpeg opens only these `formats`.
void read_windows(const libav::Library& av, const std::string& formats, ByteSource& source,
                  const media::SoundIndex& index, const std::vector<Window>& windows);

}  // namespace clipfeed::sound
