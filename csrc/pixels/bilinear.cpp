// Rows are blended first, straight from the decoder's memory. A band of results is then transposed, so that
// columns blend as rows do: a vector at a time, with no sums across lanes. Values in between have eight
// bits of fraction, so we round only once and stay within one level of torch, which rounds twice.
#include "pixels/resizers.h"

namespace clipfeed::pixels {
namespace {

class Bilinear final : public Resizer {
 public:
  Bilinear(const Axis& horizontal, const Axis& vertical)
      : columns_(horizontal, 2),
        rows_(top_down(vertical), 1),
        bottom_up_(vertical.reversed),
        source_(columns_.begin, columns_.end, rows_.most_taps),
        out_plane_(padded((columns_.count + 1) / 2)),
        taps_(rows_.most_taps),
        rows_band_(3 * source_.plane * band),
        columns_band_(3 * source_.plane * band),
        out_columns_(3 * out_plane_ * band),
        out_rows_(3 * out_plane_ * band) {}

  void resize(const Image& image, const Target& target) override {
    const RowKernels& kernels = active_kernels();
    source_.start(image);
    const bool planar = source_.planar();
    const int values = source_.bytes();
    const size_t plane = source_.plane;
    const Strides upright{band, band * band};
    for (int top = 0; top < rows_.count; top += band) {
      const int bottom = std::min(top + band, rows_.count);
      for (int y = top; y < bottom; ++y) {
        for (int tap = 0; tap < rows_.taps[y]; ++tap)
          taps_[tap] = source_.row(kernels, rows_.begin + rows_.first[y] + tap);
        kernels.blend_rows(taps_.data(), rows_.weights_of(y), rows_.taps[y], values,
                           rows_band_.data() + (y - top) * 3 * plane);
      }
      kernels.transpose(rows_band_.data(), {3 * plane, band}, columns_band_.data(), upright,
                        static_cast<size_t>(values + band - 1) / band);
      kernels.blend_columns(columns_band_.data(), planar ? band : 3 * band, planar ? plane * band : band,
                            columns_, out_columns_.data(), out_plane_ * band);
      kernels.transpose(out_columns_.data(), upright, out_rows_.data(), {3 * out_plane_, band},
                        3 * out_plane_ / band);
      for (int channel = 0; channel < 3; ++channel) {
        for (int y = top; y < bottom; ++y) {
          const uint16_t* pairs = out_rows_.data() + ((y - top) * 3 + channel) * out_plane_;
          store_row(reinterpret_cast<const uint8_t*>(pairs), columns_.count, channel,
                    bottom_up_ ? rows_.count - 1 - y : y, target);
        }
      }
    }
  }

 private:
  Filter columns_, rows_;
  bool bottom_up_;
  SourceRows source_;
  size_t out_plane_;  // the pairs in an output row, padded
  std::vector<const uint8_t*> taps_;
  Scratch<uint16_t> rows_band_, columns_band_, out_columns_, out_rows_;
};

}  // namespace

std::unique_ptr<Resizer> bilinear_resizer(const Axis& horizontal, const Axis& vertical) {
  return std::make_unique<Bilinear>(horizontal, vertical);
}

}  // namespace clipfeed::pixels
