// A stretch of a proxy: an MP4 of H.264 in 4:4:4, with frequent keyframes and no B pictures.
#pragma once

#include "libav/video_encoder.h"
#include "media/track.h"
#include "rendition/stretch.h"

namespace clipfeed::rendition {

// The packets that a stretch's wanted frames need. Throws FormatError unless they are those that were stored.
struct ProxyPackets {
  ProxyPackets(const Stretch& stretch, ByteSource& file, bool remote);

  media::Track track;
  std::vector<std::pair<uint32_t, Bytes>> packets;  // each with its frame's number in the video
};

void read_proxy(const libav::Library& av, const Stretch& stretch, ByteSource& file, bool remote,
                const Take& take);

class ProxyMaker final : public Maker {
 public:
  ProxyMaker(const libav::Library& av, Stretch stretch, const libav::VideoEncoder::Options& options);
  // The file. Throws FormatError if a frame has not come.
  Bytes finish();

 private:
  void take(uint32_t frame, ByteView picture) override;
  void encode(ByteView picture);
  void store(ByteView packet);

  libav::VideoEncoder encoder_;
  uint32_t next_;
  std::map<uint32_t, Bytes> early_;  // an edit list may show packets in another order than they decode
  Bytes packets_;
  std::vector<uint32_t> sizes_, keys_;
};

}  // namespace clipfeed::rendition
