// Writes decoded pictures into a clip.
#pragma once

#include <functional>
#include <map>

#include "pixels/deep.h"
#include "pixels/framing.h"

namespace clipfeed::pixels {

// [frames, channels, height, width], with any strides.
struct Clip {
  Target first;
  ptrdiff_t frame_stride = 0;
  int frames = 0, width = 0, height = 0;

  Target frame(size_t slot) const;
};

using RgbPlanes = std::array<Plane, 3>;

class ClipWriter;
using Writers = std::vector<ClipWriter*>;

// It serves one thread at a time.
class ClipWriter {
 public:
  // The clip's slot i gets the video's frame `frames[i]`. A mask takes the nearest pixel, whatever the
  // framing.
  ClipWriter(const Display& display, const Framing& framing, const Clip& clip,
             const std::vector<uint32_t>& frames);

  // Writes the picture wherever this clip has one of `frames`.
  void write(const std::vector<uint32_t>& frames, int width, int height, const Image& image);
  void write(const std::vector<uint32_t>& frames, int width, int height, const DeepImage& image);
  // The same for red, green and blue planes of the display's size, which must be upright. If that is the
  // clip's scale, they are only cropped.
  void write_planes(uint32_t frame, const RgbPlanes& planes);

  // Is called with each frame that has been resized, so that a clip of one slot can take them in turn.
  std::function<void(uint32_t)> written;

  const Display& display() const { return display_; }
  bool is_floating() const { return clip_.first.item_size > 1; }
  bool is_mask() const { return framing_.interpolation == Interpolation::nearest; }
  // Whether a picture had another size than the display's.
  bool saw_other_size() const { return saw_other_size_; }

 private:
  void copy(uint32_t frame, const std::array<Span, 2>& spans, const RgbPlanes& planes) const;
  // Calls `resize` with the stored picture's axes and each target.
  template <class Resize>
  void each_slot(const std::vector<uint32_t>& frames, int width, int height, Resize resize);

  Display display_;
  Framing framing_;
  Clip clip_;
  std::multimap<uint32_t, size_t> slots_;  // by frame
  std::unique_ptr<Resizer> resizer_;
  std::unique_ptr<DeepResizer> deep_resizer_;
  std::array<int, 2> resizer_size_{};
  bool saw_other_size_ = false;
};

}  // namespace clipfeed::pixels
