// Chooses a decoder for each slice, and feeds its pictures to the clips that want them.
#pragma once

#include <atomic>

#include "decord/reader.h"
#include "libav/decoder.h"
#include "pixels/writer.h"

namespace clipfeed::clip {

// Note [The usual case]
// Native code takes a clip from its file to its slot without the GIL, but only in the usual case. At anything
// else, damage above all, it throws. The caller then reads the clip in Python, which handles every format,
// gives the verdict and words the error. So no result depends on which of the two read it.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Why decord would get this slice wrong, or nothing.
std::optional<std::string> obstacle_to_decord(const media::Track& track, const media::Slice& slice);
// Whether decord is the default for this slice.
bool suits_decord(const media::Track& track, const media::Slice& slice);

enum Used { used_decord = 1, used_libav = 2 };

struct Decoders {
  const decord::Library* decord = nullptr;
  const libav::Library* libav = nullptr;
  bool only_decord = false;
  bool strict = false;

  std::vector<media::Slice> plan(const media::Track& track, media::PacketReader& reader,
                                 const std::vector<std::vector<uint32_t>>& windows) const;
  // Returns the `Used` flags. Throws Declined soon after `cancelled` is set.
  int decode(const media::Track& track, media::PacketReader& reader, const std::vector<media::Slice>& slices,
             const std::vector<pixels::ClipWriter*>& writers,
             const std::atomic<bool>* cancelled = nullptr) const;
};

// A child that is forked in mid-decode may inherit a lock of FFmpeg's that nobody will release. So a fork
// holds new decodes back, and waits a moment for those under way.
void before_fork();
void after_fork(bool in_child);

}  // namespace clipfeed::clip
