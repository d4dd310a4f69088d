#include "pixels/filter.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace clipfeed::pixels {

void Axis::check() const {
  if (source < 1 || origin < 0 || count < 1 || offset < 0 || scaled < count || offset > scaled - count)
    throw std::invalid_argument("the crop lies outside the scaled picture");
}

Filter::Filter(const Axis& axis, int alignment) : count(axis.count) {
  axis.check();
  const double scale = static_cast<double>(axis.source) / axis.scaled, radius = std::max(scale, 1.0);
  const auto centre = [&](int i) {
    return scale * (axis.offset + (axis.reversed ? count - 1 - i : i) + 0.5);
  };
  const auto weight = [&](int i, int x) { return std::max(0.0, 1 - std::abs(x + 0.5 - centre(i)) / radius); };

  begin = axis.source;
  for (int i = 0; i < count; ++i) {
    int low = std::max(static_cast<int>(centre(i) - radius + 0.5), 0);
    int high = std::min(static_cast<int>(centre(i) + radius + 0.5), axis.source);
    while (high - low > 1 && weight(i, low) == 0) ++low;
    while (high - low > 1 && weight(i, high - 1) == 0) --high;
    first.push_back(low);
    taps.push_back(high - low);
    begin = std::min(begin, low);
    end = std::max(end, high);
    most_taps = std::max(most_taps, high - low);
  }

  weights.resize(static_cast<size_t>(most_taps) * first.size());
  for (int i = 0; i < count; ++i) {
    double total = 0, sum = 0;
    for (int tap = 0; tap < taps[i]; ++tap) total += weight(i, first[i] + tap);
    // Rounding the running sum makes the weights add up to exactly one.
    for (int tap = 0, given = 0; tap < taps[i]; ++tap) {
      sum += weight(i, first[i] + tap);
      const int due = static_cast<int>(sum / total * whole_weight + 0.5);
      weights[static_cast<size_t>(most_taps) * i + tap] = static_cast<uint16_t>(due - given);
      given = due;
    }
  }
  begin += axis.origin, end += axis.origin;
  begin -= begin % alignment;
  for (int32_t& start : first) start += axis.origin - begin;
}

}  // namespace clipfeed::pixels
