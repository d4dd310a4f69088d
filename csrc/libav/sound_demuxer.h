// The packets of a file's first audio track, from the libavformat that PyAV has loaded.
#pragma once

#include <exception>

#include "io/blocks.h"
#include "libav/sound_abi.h"

namespace clipfeed::libav {

class SoundDemuxer {
 public:
  // FFmpeg opens only these `formats`. It sees a `header`, which must be an MP4's, before the file's bytes.
  SoundDemuxer(const SoundFunctions& av, const std::string& formats, Blocks& file, Bytes header = {});

  // Nothing after the last. The first call chooses the track, and must come before any other.
  std::optional<Owned<Packet>> next();
  const Stream& stream() const { return *container_->streams[index_]; }
  double tick() const { return static_cast<double>(stream().tick.num) / stream().tick.den; }

  // To about this time, by the container's own index.
  void seek(double seconds);
  // To a packet whose place is known.
  void seek(int64_t timestamp, uint64_t offset);
  uint64_t position() const { return position_; }
  // The file ends here, as far as `next` is concerned.
  void end_at(uint64_t offset) { end_ = offset; }

 private:
  struct Close {
    const SoundFunctions& av;
    void operator()(Io* io) const;
    void operator()(Container* container) const { av.close_container(&container); }
  };

  static int read(void* self, uint8_t* out, int size) noexcept;
  static int64_t move(void* self, int64_t offset, int whence) noexcept;
  void check(int status, const char* otherwise) const;

  const SoundFunctions& av_;
  Blocks& file_;
  Bytes header_;
  uint64_t position_ = 0, end_ = UINT64_MAX;
  std::exception_ptr fault_;  // of the file, which cannot be thrown through FFmpeg
  std::unique_ptr<Io, Close> io_;
  std::unique_ptr<Container, Close> container_;
  int index_ = -1;
};

}  // namespace clipfeed::libav
