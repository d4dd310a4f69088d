// The one way in which the CPU decodes a video with a packet table: it chooses a decoder for each slice, and
// feeds its pictures to the clips that want them.
#pragma once

#include <atomic>

#include "decord/reader.h"
#include "libav/converter.h"

namespace clipfeed::clip {

// Why decord would get this slice wrong, or nothing.
std::optional<std::string> obstacle_to_decord(const media::Track& track, const media::Slice& slice);
// Whether decord is the default for this slice, or without one for the track's usual slices.
bool suits_decord(const media::Track& track, const media::Slice& slice = {});

struct Verdict {
  enum class Kind {
    decoded,
    bad_file,    // it is damaged, unsupported or past a limit
    no_memory,   // or else a damaged file states an absurd size
    not_decord,  // decord was asked for, and would get it wrong
    cancelled,
  };
  Kind kind = Kind::decoded;
  std::string reason = {};
  bool by_decord = false, by_libav = false;
};

// A video that is open.
struct Video {
  const media::Track& track;
  media::PacketReader& reader;
  ByteSource& file;
};

using pixels::Writers;

struct Decoders {
  const libav::Library* libav = nullptr;
  const decord::Library* decord = nullptr;  // without it, libavcodec takes every slice
  bool only_decord = false;
  bool strict = false;
  libav::Look look = {};

  // It throws only what the file's source does, and ends soon after `cancelled` is set.
  Verdict decode(const Video& video, const std::vector<media::Slice>& slices, const Writers& writers,
                 const std::atomic<bool>* cancelled = nullptr) const;
};

}  // namespace clipfeed::clip
