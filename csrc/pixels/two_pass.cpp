// Filters with negative weights overshoot at edges, and torch and Pillow clamp to bytes after each pass, so
// the order of the passes shows. Theirs is kept: across the upright picture, then down.
#include "pixels/resizers.h"
#include "platform/prefetch.h"

namespace clipfeed::pixels {
namespace {

constexpr int piece_pixels = 128;  // of a band, which once spread still fit the fastest cache
constexpr int outputs_at_once = 4;

// Loads the band below another a few lines at a time, so that memory is read while the filter computes.
class NextBand {
 public:
  NextBand(const Band& rows, int bytes, int steps)
      : stride_(rows[1] - rows[0]),
        row_(reinterpret_cast<intptr_t>(rows.back()) + stride_),
        bytes_(bytes),
        lines_(((bytes + line - 1) / line * band + steps - 1) / steps) {}

  void step() {
    for (int i = 0; i < lines_; ++i) {
      prefetch_for_later(reinterpret_cast<const void*>(row_ + at_));
      if ((at_ += line) >= bytes_) at_ = 0, row_ += stride_;
    }
  }

 private:
  static constexpr int line = 64;
  intptr_t stride_, row_;
  int bytes_, lines_, at_ = 0;
};

// Some outputs, and the source pixels that they need.
struct Piece {
  Range outputs, pixels;
};

std::vector<Piece> pieces_of(const SignedFilter& filter) {
  std::vector<Piece> pieces;
  for (int x = 0; x < filter.count; ++x) {
    const int begin = filter.first[x], end = begin + filter.taps[x];
    const auto full = [&](Range pixels) {
      return pixels.end - pixels.begin >= piece_pixels + 4 * filter.most_taps;
    };
    if (x == 0 || (x % 2 == 0 && full(pieces.back().pixels))) pieces.push_back({{x, x}, {begin, end}});
    auto& [outputs, pixels] = pieces.back();
    ++outputs.end;
    pixels = {std::min(pixels.begin, begin), std::max(pixels.end, end)};
  }
  return pieces;
}

size_t widest(const std::vector<Piece>& pieces) {
  int most = 0;
  for (const Piece& piece : pieces) most = std::max(most, piece.pixels.end - piece.pixels.begin);
  return static_cast<size_t>(most);
}

class TwoPass final : public Resizer {
 public:
  TwoPass(Interpolation interpolation, const Axis& horizontal, const Axis& vertical, bool transposed)
      : columns_(interpolation, horizontal, 2),
        rows_(interpolation, top_down(vertical), 1),
        bottom_up_(vertical.reversed),
        rows_first_(transposed),
        source_(columns_.begin, columns_.end, rows_first_ ? rows_.most_taps : band),
        pieces_(pieces_of(columns_)),
        out_plane_(padded((columns_.count + 1) / 2)),
        ring_rows_(rows_first_ ? band : std::bit_ceil(static_cast<size_t>(rows_.most_taps + band))),
        taps_(rows_.most_taps + 1),
        spread_((widest(pieces_) + band) * 3 * band),
        out_columns_(3 * out_plane_ * band),
        ring_(3 * out_plane_ * ring_rows_),
        lines_(rows_first_ ? 3 * source_.plane * band : 2 * out_plane_) {}

  void resize(const Image& image, const Target& target) override {
    source_.start(image);
    rows_first_ ? rows_then_columns(active_kernels(), target) : columns_then_rows(active_kernels(), target);
  }

 private:
  void columns_then_rows(const RowKernels& kernels, const Target& target) {
    for (int y = 0, done = 0; y < rows_.count; ++y) {
      for (; done < rows_.first[y] + rows_.taps[y]; done += band) {
        Band rows;
        for (int i = 0; i < band; ++i)
          rows[i] = source_.row(kernels, std::min(rows_.begin + done + i, rows_.end - 1));
        filter_band(kernels, rows, done);
      }
      const int taps = rows_.taps[y];
      for (int tap = 0; tap < taps; ++tap) taps_[tap] = filtered(rows_.first[y] + tap, 0);
      taps_[taps] = taps_[0];
      for (int channel = 0; channel < 3; ++channel) {
        kernels.filter_rows(taps_.data(), rows_, y, columns_.count, lines_.data());
        store(lines_.data(), channel, y, target);
        for (int tap = 0; tap <= taps; ++tap) taps_[tap] += 2 * out_plane_;
      }
    }
  }

  void rows_then_columns(const RowKernels& kernels, const Target& target) {
    const auto line = [&](int y) { return lines_.data() + y % band * 3 * source_.plane; };
    Band rows;
    for (int i = 0; i < band; ++i) rows[i] = line(i);
    for (int top = 0; top < rows_.count; top += band) {
      const int bottom = std::min(top + band, rows_.count);
      for (int y = top; y < bottom; ++y) {
        for (int tap = 0; tap < rows_.taps[y]; ++tap)
          taps_[tap] = source_.row(kernels, rows_.begin + rows_.first[y] + tap);
        taps_[rows_.taps[y]] = taps_[0];
        kernels.filter_rows(taps_.data(), rows_, y, source_.bytes(), line(y));
      }
      filter_band(kernels, rows, top);
      for (int channel = 0; channel < 3; ++channel) {
        for (int y = top; y < bottom; ++y) store(filtered(y, channel), channel, y, target);
      }
    }
  }

  // Filters across, into the ring's rows from `top`.
  void filter_band(const RowKernels& kernels, const Band& rows, int top) {
    const bool in_place = !source_.planar() && !rows_first_;  // other rows have just been written
    NextBand next(rows, in_place ? source_.bytes() : 0, columns_.count / outputs_at_once + 1);
    for (const auto& [outputs, pixels] : pieces_) {
      kernels.spread_pairs(rows, source_.planar() ? source_.plane : 0, pixels, source_.width, spread_.data());
      for (int x = outputs.begin; x < outputs.end; x += outputs_at_once) {
        next.step();
        const Range some{x, std::min(x + outputs_at_once, outputs.end)};
        kernels.filter_columns(spread_.data(), pixels.begin, columns_, some, out_columns_.data(),
                               out_plane_ * band);
      }
    }
    for (size_t channel = 0; channel < 3; ++channel) {
      kernels.transpose(out_columns_.data() + channel * out_plane_ * band, {band, band * band},
                        ring_.data() + (top % ring_rows_ * 3 + channel) * out_plane_, {3 * out_plane_, band},
                        static_cast<size_t>(columns_.count + 2 * band - 1) / (2 * band));
    }
  }

  const uint8_t* filtered(int y, int channel) {
    return reinterpret_cast<const uint8_t*>(ring_.data() +
                                            ((y & (ring_rows_ - 1)) * 3 + channel) * out_plane_);
  }

  void store(const uint8_t* levels, int channel, int y, const Target& target) const {
    store_row(levels, columns_.count, channel, bottom_up_ ? rows_.count - 1 - y : y, target);
  }

  SignedFilter columns_, rows_;
  bool bottom_up_, rows_first_;
  SourceRows source_;
  std::vector<Piece> pieces_;
  size_t out_plane_;  // the pairs in an output row, padded
  size_t ring_rows_;  // a power of two
  std::vector<const uint8_t*> taps_;
  Scratch<int16_t> spread_;
  Scratch<uint16_t> out_columns_, ring_;
  Scratch<uint8_t> lines_;  // what was filtered down
};

}  // namespace

std::unique_ptr<Resizer> two_pass_resizer(Interpolation interpolation, const Axis& horizontal,
                                          const Axis& vertical, bool transposed) {
  return std::make_unique<TwoPass>(interpolation, horizontal, vertical, transposed);
}

}  // namespace clipfeed::pixels
