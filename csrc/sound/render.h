// Resamples decoded frames into a window, just as resampling the whole track would.
#pragma once

#include "libav/sound_decoder.h"
#include "sound/timeline.h"

namespace clipfeed::sound {

struct Window {
  double start;  // on the container's clock
  float* data;
  int channels, rate;
  int64_t samples, channel_stride, sample_stride;

  double end() const { return start + static_cast<double>(samples) / rate; }
};

// Adds to the window what the runs hold between `begin`, where resampling the whole would start, and `end`.
void render(const libav::Library& av, const std::vector<libav::SoundFrame>& frames,
            const std::vector<Run>& runs, double begin, double end, const Window& window);

}  // namespace clipfeed::sound
