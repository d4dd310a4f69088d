#include "pixels/writer.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace clipfeed::pixels {

namespace {

// Eight bytes at a time, in a form that compilers turn into one instruction.
void mirror(const uint8_t* from, size_t count, uint8_t* to) {
  size_t done = 0;
  for (uint64_t word; done + 8 <= count; done += 8) {
    std::memcpy(&word, from + count - done - 8, 8);
    word = (word & 0x00FF00FF00FF00FF) << 8 | (word >> 8 & 0x00FF00FF00FF00FF);
    word = (word & 0x0000FFFF0000FFFF) << 16 | (word >> 16 & 0x0000FFFF0000FFFF);
    word = word << 32 | word >> 32;
    std::memcpy(to + done, &word, 8);
  }
  std::reverse_copy(from, from + count - done, to + done);
}

}  // namespace

Target Clip::frame(size_t slot) const {
  Target target = first;
  target.data += static_cast<ptrdiff_t>(slot) * frame_stride;
  return target;
}

ClipWriter::ClipWriter(const Display& display, const Framing& framing, const Clip& clip,
                       const std::vector<uint32_t>& frames)
    : display_(display), framing_(framing), clip_(clip) {
  if (frames.size() != static_cast<size_t>(clip.frames))
    throw std::invalid_argument("the frames do not fit the clip");
  if (clip.first.channels == 1) framing_.interpolation = Interpolation::nearest;
  for (size_t slot = 0; slot < frames.size(); ++slot) slots_.emplace(frames[slot], slot);
}

template <class Resize>
void ClipWriter::each_slot(const std::vector<uint32_t>& frames, int width, int height, Resize resize) {
  saw_other_size_ |= width != display_.width || height != display_.height;
  if (resizer_size_ != std::array{width, height}) resizer_.reset(), deep_resizer_.reset();
  resizer_size_ = {width, height};
  const Orientation& turn = display_.orientation;
  const auto [x, y] = framing_.axes({width, height, display_.pixel_aspect, turn}, clip_.width, clip_.height);
  for (const uint32_t frame : frames) {
    for (auto [slot, end] = slots_.equal_range(frame); slot != end; ++slot) {
      Target target = clip_.frame(slot->second);
      if (turn.transposed) std::swap(target.row_stride, target.column_stride);
      resize(turn.transposed ? y : x, turn.transposed ? x : y, target);
      if (written) written(frame);
    }
  }
}

void ClipWriter::write(const std::vector<uint32_t>& frames, int width, int height, const Image& image) {
  each_slot(frames, width, height, [&](const Axis& horizontal, const Axis& vertical, const Target& target) {
    if (!resizer_)
      resizer_ = make_resizer(framing_.interpolation, horizontal, vertical, display_.orientation.transposed);
    resizer_->resize(image, target);
  });
}

void ClipWriter::write(const std::vector<uint32_t>& frames, int width, int height, const DeepImage& image) {
  each_slot(frames, width, height, [&](const Axis& horizontal, const Axis& vertical, const Target& target) {
    if (!deep_resizer_)
      deep_resizer_ = std::make_unique<DeepResizer>(framing_.interpolation, horizontal, vertical);
    deep_resizer_->resize(image, target);
  });
}

void ClipWriter::write_planes(uint32_t frame, const RgbPlanes& planes) {
  if (!slots_.contains(frame)) return;
  const int width = display_.width, height = display_.height;
  const std::array<Span, 2> spans = framing_.spans(display_, clip_.width, clip_.height);
  if (spans[0].scaled == width && spans[1].scaled == height && framing_.region == Framing::whole)
    return copy(frame, spans, planes);
  std::vector<uint8_t> rgb(size_t{3} * static_cast<size_t>(width) * static_cast<size_t>(height));
  uint8_t* to = rgb.data();
  for (ptrdiff_t y = 0; y < height; ++y) {
    const uint8_t *red = planes[0].row(y), *green = planes[1].row(y), *blue = planes[2].row(y);
    for (int x = 0; x < width; ++x, to += 3) to[0] = red[x], to[1] = green[x], to[2] = blue[x];
  }
  Image image;
  image.planes[0] = {rgb.data(), ptrdiff_t{3} * width};
  write({frame}, width, height, image);
}

void ClipWriter::copy(uint32_t frame, const std::array<Span, 2>& spans, const RgbPlanes& planes) const {
  const auto [across, down] = spans;
  const auto row_of = [&, left = across.offset, top = down.offset](int channel, ptrdiff_t y) {
    return planes[static_cast<size_t>(channel)].row(top + y) + left;
  };
  std::vector<uint8_t> mirrored(static_cast<size_t>(across.size)), greys(mirrored.size());
  for (auto [slot, end] = slots_.equal_range(frame); slot != end; ++slot) {
    const Target target = clip_.frame(slot->second);
    for (int channel = 0; channel < target.channels; ++channel) {
      for (ptrdiff_t y = 0; y < down.size; ++y) {
        const uint8_t* row = row_of(channel, y);
        if (target.channels == 1) {
          const uint8_t *green = row_of(1, y), *blue = row_of(2, y);
          for (size_t x = 0; x < greys.size(); ++x) greys[x] = grey(row[x], green[x], blue[x]);
          row = greys.data();
        }
        if (framing_.flip) mirror(row, mirrored.size(), mirrored.data());
        store_row(framing_.flip ? mirrored.data() : row, across.size, channel, y, target);
      }
    }
  }
}

}  // namespace clipfeed::pixels
