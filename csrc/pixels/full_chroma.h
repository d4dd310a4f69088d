// Between RGB and the YUV of proxies: BT.601 in full range, with chroma for every pixel.
//
// Unlike the conversion of other video, which follows FFmpeg's to the bit, these round, so a round trip has
// no bias. They use integers, so every processor gives the same bytes.
#pragma once

#include "pixels/rows.h"

namespace clipfeed::pixels {

using ConstPlanes = std::array<const uint8_t*, 3>;

void rgb_to_yuv444(ConstPlanes rgb, size_t count, Planes yuv);
void yuv444_to_rgb(ConstPlanes yuv, size_t count, Planes rgb);

}  // namespace clipfeed::pixels
