// How the planner and the decoders get at a track's packets.
#pragma once

#include <map>

#include "media/picture.h"
#include "media/track.h"

namespace clipfeed::media {

class PacketReader {
 public:
  virtual ~PacketReader() = default;
  // Announces that packets up to this one will be read in order.
  virtual void expect(uint32_t /*last*/) {}
  // The view lasts until the next call.
  virtual ByteView read(uint32_t packet) = 0;
  // At least the packet's first few thousand bytes.
  virtual ByteView read_head(uint32_t packet) { return read(packet); }
};

// Reads packets at their offsets, neighbours in one request, and keeps a bounded number of bytes.
class RangeReader final : public PacketReader {
 public:
  RangeReader(const Track& track, ByteSource& source, bool remote);
  void expect(uint32_t last) override { expected_ = last; }
  ByteView read(uint32_t packet) override;
  ByteView read_head(uint32_t packet) override;

 private:
  ByteView find(const Packet& packet) const;

  const Track& track_;
  ByteSource& source_;
  uint64_t max_gap_;
  uint32_t expected_ = 0;
  std::map<uint64_t, Bytes> ranges_;  // by offset
  uint64_t kept_bytes_ = 0;
  Bytes head_;
};

// Both inspect a packet, and name it in errors. `peek` reads only as far as the picture's first slice.
Picture examine(const Track& track, PacketReader& reader, uint32_t packet);
Picture peek(const Track& track, PacketReader& reader, uint32_t packet);

}  // namespace clipfeed::media
