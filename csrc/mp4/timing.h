// How a track's own clock relates to the movie's.
#pragma once

#include "media/track.h"
#include "mp4/box.h"

namespace clipfeed::mp4 {

// The number after a header's two dates: a track's id, or a timescale.
uint32_t after_dates(FullBox& header);

std::vector<media::Edit> read_edits(const Box& trak, double ticks_per_movie_tick);

}  // namespace clipfeed::mp4
