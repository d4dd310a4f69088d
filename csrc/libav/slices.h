// Decodes a slice with libavcodec, and refuses it unless its wanted pictures are whole and in order.
#pragma once

#include "libav/video_decoder.h"
#include "media/slice.h"

namespace clipfeed::libav {

// Takes a wanted picture, with the frames that show it.
using Sink = std::function<void(const std::vector<uint32_t>&, Frame&, Converter&)>;

// Throws FormatError or NoMemory. `step` is called for each packet, and may throw to stop.
void decode_slice(const Library& av, const Setup& setup, const media::Coding& coding,
                  media::PacketReader& reader, const media::Slice& slice, const Sink& sink,
                  const std::function<void()>& step);

}  // namespace clipfeed::libav
