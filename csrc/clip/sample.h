// Opens a sample by what the index knows of it, reading as little as it can.
#pragma once

#include "media/track.h"

namespace clipfeed::clip {

// The index's columns of the same names.
struct Record {
  uint64_t file_size = 0, offset = 0, size = 0;
  uint64_t header_offset = 0, header_size = 0;
  uint32_t digest = 0;
  uint32_t num_frames = 0;
  int width = 0, height = 0;
  Bytes packets;
  uint64_t signature = 0;
};

// A range of another source, such as a tar member.
class Part final : public ByteSource {
 public:
  Part(ByteSource& whole, uint64_t offset, uint64_t size) : whole_(whole), offset_(offset), size_(size) {}
  uint64_t size() const override { return size_; }
  Bytes read(uint64_t offset, uint64_t size) override {
    return offset < size_ ? whole_.read(offset_ + offset, std::min(size, size_ - offset)) : Bytes();
  }

 private:
  ByteSource& whole_;
  uint64_t offset_, size_;
};

// CRC-32 of a header's last bytes. It tells a file from another of its size.
inline constexpr uint64_t digested_bytes = 16 << 10;
uint32_t digest(ByteSource& source, uint64_t header_offset, uint64_t header_size);

// The track, from the stored table, from the `moov` box alone if the record says where that lies, or else
// from the file. Nothing if that is no MP4.
std::optional<media::Track> open_track(ByteSource& source, const Record& record, bool remote);

// Unmarks the keyframes that hold no parameter sets, which a clip would spend a request each to look at.
// Returns whether there were any.
bool find_parameter_sets(ByteSource& source, media::Track& track);

// The offset and size of the `moov` box, if it gives this very track without another byte of the file.
std::optional<std::array<uint64_t, 2>> find_sufficient_header(ByteSource& source, const media::Track& track);

}  // namespace clipfeed::clip
