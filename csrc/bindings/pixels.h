// A clip's memory, as Python hands it to the kernels.
#pragma once

#include "bindings/topics.h"
#include "pixels/writer.h"

namespace clipfeed {

// Checks the buffers, so that no mistake in Python reaches memory. Made and destroyed with the GIL held.
class HeldClip {
 public:
  // `out` is [T, C, H, W], with 3 channels or 1. `levels`, [C, 256], is what to store, unless `out` is bytes.
  HeldClip(const py::buffer& out, const std::optional<py::buffer>& levels);
  const pixels::Clip& clip() const { return clip_; }

 private:
  py::buffer_info out_, levels_;
  pixels::Clip clip_;
};

struct HeldWriter {
  HeldWriter(const pixels::Display& display, const pixels::Framing& framing,
             const std::vector<uint32_t>& frames, const py::buffer& out,
             const std::optional<py::buffer>& levels)
      : held(out, levels), writer(display, framing, held.clip(), frames) {}

  HeldClip held;
  pixels::ClipWriter writer;
};

inline std::vector<pixels::ClipWriter*> writers_of(const std::vector<HeldWriter*>& held) {
  std::vector<pixels::ClipWriter*> writers;
  for (HeldWriter* one : held) writers.push_back(&one->writer);
  return writers;
}

}  // namespace clipfeed
