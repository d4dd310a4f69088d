// Decodes a slice with the libavcodec that PyAV has loaded. The extension does not link to it.
#pragma once

#include <functional>
#include <memory>

#include "media/slice.h"
#include "pixels/resizer.h"

namespace clipfeed::libav {

// The slice is damaged, or needs more than this decoder does. PyAV then says which.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Takes a picture, with the frames that show it and its size.
using Sink = std::function<void(const std::vector<uint32_t>&, int, int, const pixels::Image&)>;

struct Functions;

class Library {
 public:
  // Throws Error for a release whose structures have not been checked against ours.
  explicit Library(const std::function<uintptr_t(const char*)>& address_of);

  // Whether the track needs nothing from its container but what `Coding` holds, and may be 8-bit YUV.
  static bool takes(const media::Coding& coding);
  // `step` is called for each packet, and may throw to stop.
  void decode(const media::Track& track, media::PacketReader& reader, const media::Slice& slice, bool strict,
              const Sink& sink, const std::function<void()>& step) const;

  const Functions& functions() const { return *functions_; }

 private:
  std::shared_ptr<const Functions> functions_;
};

}  // namespace clipfeed::libav
