// A container, opened by libavformat on bytes that we read.
#pragma once

#include <algorithm>
#include <exception>
#include <memory>
#include <string>

#include "io/blocks.h"
#include "libav/library.h"

namespace clipfeed::libav {

class Demuxer {
 public:
  // FFmpeg opens only these `formats`. It sees a `header`, which must be an MP4's, before the file's bytes,
  // and nothing from `end` on.
  Demuxer(const Library& av, const std::string& formats, Blocks& file, Bytes header = {},
          uint64_t end = UINT64_MAX);

  // None if FFmpeg could not open it.
  std::span<Stream* const> streams() const;
  uint64_t position() const { return position_; }
  // The file ends here, as far as FFmpeg is concerned.
  void end_at(uint64_t offset) { end_ = std::min(end_, offset); }

 protected:
  struct Close {
    const Library& av;
    void operator()(Io* io) const;
    void operator()(Container* container) const { av.close_container(&container); }
  };

  static int read(void* self, uint8_t* out, int size) noexcept;
  static int64_t move(void* self, int64_t offset, int whence) noexcept;
  void check(int status, const char* otherwise) const;

  const Library& av_;
  Blocks& file_;
  Bytes header_;
  uint64_t position_ = 0, size_, end_;
  std::exception_ptr fault_;  // of the file, which cannot be thrown through FFmpeg
  std::unique_ptr<Io, Close> io_;
  std::unique_ptr<Container, Close> container_;
};

// What some codecs leave to their container, and a packet table does not hold.
struct ContainerFacts {
  int coded_bits = 0, field_order = 0, chroma_location = unspecified_chroma;
  bool operator==(const ContainerFacts&) const = default;
};

// Of the first video track with this codec. It reads the header alone.
ContainerFacts read_container_facts(const Library& av, ByteSource& source, int codec_id);

}  // namespace clipfeed::libav
