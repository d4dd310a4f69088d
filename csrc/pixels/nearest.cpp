// For masks, whose levels must not be mixed. Only the rows that are picked are converted.
#include "pixels/resizers.h"

namespace clipfeed::pixels {
namespace {

class Nearest final : public Resizer {
 public:
  Nearest(const Axis& horizontal, const Axis& vertical)
      : columns_(Interpolation::nearest, horizontal, 1),
        rows_(Interpolation::nearest, vertical, 1),
        source_(columns_.begin / 2 * 2, columns_.end, 1),
        line_(columns_.first.size()) {}

  void resize(const Image& image, const Target& target) override {
    const RowKernels& kernels = active_kernels();
    source_.start(image);
    const size_t step = source_.planar() ? 1 : 3, plane = source_.planar() ? source_.plane : 1;
    for (int y = 0; y < rows_.count; ++y) {
      const uint8_t* row = source_.row(kernels, rows_.begin + rows_.first[y]) + columns_.begin % 2 * step;
      for (int channel = 0; channel < target.channels; ++channel) {
        std::ranges::transform(columns_.first, line_.begin(), [=, mask = target.channels == 1](int x) {
          const uint8_t* red = row + x * step;
          return mask ? grey(red[0], red[plane], red[2 * plane]) : red[channel * plane];
        });
        store_row(line_.data(), columns_.count, channel, y, target);
      }
    }
  }

 private:
  SignedFilter columns_, rows_;
  SourceRows source_;
  std::vector<uint8_t> line_;
};

}  // namespace

std::unique_ptr<Resizer> nearest_resizer(const Axis& horizontal, const Axis& vertical) {
  return std::make_unique<Nearest>(horizontal, vertical);
}

}  // namespace clipfeed::pixels
