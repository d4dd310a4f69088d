// A clip's memory, as Python hands it to the kernels.
#pragma once

#include "bindings/topics.h"
#include "pixels/writer.h"

namespace clipfeed {

// What to store for each level, as a table of [C, 256] and as each channel's gain and bias. None for bytes.
using Levels = std::optional<std::tuple<py::buffer, std::array<double, 3>, std::array<double, 3>>>;

// Checks the buffers, so that no mistake in Python reaches memory. Made and destroyed with the GIL held.
class HeldClip {
 public:
  // `out` is [T, C, H, W], with 3 channels or 1. bfloat16 comes as int16.
  HeldClip(const py::buffer& out, const Levels& levels);
  const pixels::Clip& clip() const { return clip_; }

 private:
  py::buffer_info out_, levels_;
  pixels::Clip clip_;
};

struct HeldWriter {
  HeldWriter(const pixels::Display& display, const pixels::Framing& framing,
             const std::vector<uint32_t>& frames, const py::buffer& out, const Levels& levels)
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
