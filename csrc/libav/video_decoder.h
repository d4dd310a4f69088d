// One of libavcodec's video decoders.
#pragma once

#include "libav/converter.h"
#include "libav/demuxer.h"
#include "media/track.h"

namespace clipfeed::libav {

// All that a decoder is told before it opens.
struct Setup {
  const Codec* codec = nullptr;
  std::string tag = {};
  Bytes extradata = {};
  int width = 0, height = 0, matrix = unspecified_colour, reorder_depth = 0;
  bool is_full_range = false, strict = false;
  ContainerFacts facts = {};

  static Setup of(const Library& av, const media::Track& track, bool strict);
  bool operator==(const Setup&) const = default;
};

// It serves one thread at a time.
class VideoDecoder {
 public:
  using Take = std::function<void(Frame&)>;

  VideoDecoder(const Library& av, Setup how);

  // Opening a decoder and touching its new pictures can take longer than decoding a frame. So each thread
  // keeps its latest. This is one of those, or else a new one.
  static std::unique_ptr<VideoDecoder> reuse(const Library& av, Setup how);
  // Only one that has finished, and whose packets have left nothing in it that a flush does not clear.
  static void keep(std::unique_ptr<VideoDecoder> decoder);

  // The pieces make one packet. `take` gets each picture that comes out.
  void decode(std::span<const ByteView> pieces, int64_t pts, const Take& take);
  // Gives the pictures that it still holds.
  void finish(const Take& take);

  const Setup setup;
  Converter converter;

 private:
  void send(const Packet* packet, const Take& take);

  const Library& av_;
  Owned<void> context_;
  Owned<Packet> packet_;
  Owned<Frame> frame_;
};

}  // namespace clipfeed::libav
