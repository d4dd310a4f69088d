// The packets of a file's audio track, from the libavformat that PyAV has loaded.
#pragma once

#include <optional>

#include "libav/demuxer.h"
#include "media/sound.h"

namespace clipfeed::libav {

class SoundDemuxer : public Demuxer {
 public:
  SoundDemuxer(const Library& av, const std::string& formats, Blocks& file, const media::SoundIndex& index,
               Bytes header = {});

  // Nothing after the last. The first call finds the track, and must come before any other.
  std::optional<Owned<Packet>> next();
  const Stream& stream() const { return *container_->streams[index_]; }
  double tick() const {
    return counted_tick_ > 0 ? counted_tick_ : static_cast<double>(stream().tick.num) / stream().tick.den;
  }

  // To about this time, by the container's own index.
  void seek(double seconds);
  // To a packet whose place is known.
  void seek(int64_t timestamp, uint64_t offset);
  // To a byte. The packets there must carry their own timestamps.
  void jump(uint64_t offset);

 private:
  int index_;
  double counted_tick_;
  std::optional<int64_t> counted_;  // the next packet's timestamp
};

}  // namespace clipfeed::libav
