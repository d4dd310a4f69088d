// How many channels an MP4's audio track decodes to, by its header alone.
#pragma once

#include "mp4/box.h"

namespace clipfeed::mp4 {

// From 1 to 64, or 0 where the header cannot tell.
int count_channels(const Box& stsd);

}  // namespace clipfeed::mp4
