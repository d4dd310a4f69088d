// Deinterlacing that needs no other frame, so that a frame is the same in every window and keeps its number.
#pragma once

#include "pixels/resizer.h"

namespace clipfeed::pixels {

// Copies a plane of samples of so many bits. The first field stays. A sample of the second stays where it
// fits between its neighbours above and below. Elsewhere it shows another moment, and takes their mean.
void deinterlace(Plane from, size_t row_bytes, int rows, int bits, bool top_first, uint8_t* to);

}  // namespace clipfeed::pixels
