#include <algorithm>
#include <cmath>
#include <numbers>

#include "pixels/filter.h"

namespace clipfeed::pixels {
namespace {

double cubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

// The shares of the source pixels from `first` on in one pixel of the scaled picture.
struct Shares {
  int first = 0;
  std::vector<double> values;
};

Shares shares_of(Interpolation interpolation, const Axis& axis, int stored) {
  const int upright = axis.mirrored ? axis.scaled - 1 - stored : stored;
  const double scale = static_cast<double>(axis.source) / axis.scaled, centre = scale * (upright + 0.5);
  Shares shares;
  if (interpolation == Interpolation::nearest) {
    shares = {static_cast<int>((2 * int64_t{upright} + 1) * axis.source / axis.scaled / 2), {1}};
  } else {
    const bool area = interpolation == Interpolation::area, bicubic = interpolation == Interpolation::bicubic;
    const double stretch = std::max(scale, 1.0),
                 radius = area ? (scale + 1) / 2 : (bicubic ? 2 : 3) * stretch;
    shares.first = std::max(static_cast<int>(centre - radius + 0.5), 0);
    const int end = std::min(static_cast<int>(centre + radius + 0.5), axis.source);
    shares.values.reserve(static_cast<size_t>(end - shares.first));
    double total = 0;
    for (int x = shares.first; x < end; ++x) {
      const double distance = std::abs(x - centre + 0.5), at = distance * (1 / stretch);
      total += shares.values.emplace_back(area      ? std::clamp(radius - distance, 0.0, std::min(scale, 1.0))
                                          : bicubic ? cubic(at)
                                                    : sinc(at) * sinc(at / 3));
    }
    for (double& value : shares.values) value /= total;
  }
  if (axis.mirrored) {
    shares.first = axis.source - shares.first - static_cast<int>(shares.values.size());
    std::ranges::reverse(shares.values);
  }
  shares.first += axis.origin;
  return shares;
}

}  // namespace

SignedFilter::SignedFilter(Interpolation interpolation, const Axis& axis, int alignment) : count(axis.count) {
  axis.check();
  // The precision is that of the whole axis, within reason, so that a crop has the whole picture's pixels.
  constexpr int margin = 1 << 14;
  std::vector<Shares> kept;
  double largest = 0;
  const int after = std::min(axis.scaled - axis.offset - count, margin);
  for (int i = -std::min(axis.offset, margin); i < count + after; ++i) {
    Shares shares = shares_of(interpolation, axis, axis.offset + i);
    largest = std::max(largest, std::ranges::max(shares.values));
    most_taps = std::max(most_taps, (static_cast<int>(shares.values.size()) + alignment) / 2 * 2);
    if (i >= 0 && i < count) kept.push_back(std::move(shares));
  }
  if (axis.reversed) std::ranges::reverse(kept);
  while (shift < 22 && std::lround(largest * (2 << shift)) <= INT16_MAX) ++shift;

  begin = axis.origin + axis.source;
  weights.resize(static_cast<size_t>(most_taps) * kept.size());
  int16_t* out = weights.data();
  for (const Shares& shares : kept) {
    const auto weight = [&](int x) {
      const double value = shares.values[x - shares.first] * (1 << shift);
      return static_cast<int16_t>(value + (value < 0 ? -0.5 : 0.5));
    };
    int low = shares.first, high = low + static_cast<int>(shares.values.size());
    while (high - low > 1 && weight(low) == 0) ++low;
    while (high - low > 1 && weight(high - 1) == 0) --high;
    const int start = first.emplace_back(low - low % alignment);
    for (int x = low; x < high; ++x) out[x - start] = weight(x);
    out += most_taps;
    taps.push_back(high - start);
    begin = std::min(begin, start);
    end = std::max(end, high);
  }
  for (int32_t& start : first) start -= begin;
}

}  // namespace clipfeed::pixels
