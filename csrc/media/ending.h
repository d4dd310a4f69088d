// How long a video's last frame shows, which no later timestamp says.
#pragma once

#include <optional>
#include <span>

namespace clipfeed::media {

// As a rule it lasts as long as the frame before it. Returns its seconds where it clearly does not: it is
// held, or a pause precedes it. `times` rise. `stated` is the container's word, or 0; unless that is `exact`,
// it does not shorten the end of an even rate, as many writers put a placeholder there.
std::optional<double> unusual_ending(std::span<const double> times, double stated, bool exact);

}  // namespace clipfeed::media
