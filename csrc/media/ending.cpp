#include "media/ending.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace clipfeed::media {
namespace {

constexpr double jitter = 0.045;          // a frame more or less, at the usual rates
constexpr double shortest_frame = 0.004;  // less is a placeholder
constexpr double longest_frame = 0.5;     // more is a pause, unless the whole video is that slow

double median_step(std::span<const double> times) {
  std::vector<double> steps;
  for (size_t i = 1; i < times.size(); ++i) steps.push_back(times[i] - times[i - 1]);
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::nth_element(steps.begin(), middle, steps.end());
  return *middle;
}

}  // namespace

std::optional<double> unusual_ending(std::span<const double> times, double stated, bool exact) {
  if (times.size() < 2) return {};
  const double step = times.back() - times[times.size() - 2];
  if (stated > step + jitter) return stated;
  if (stated >= step - jitter) return {};
  const bool known = stated >= shortest_frame;
  if (known && exact) return stated;
  const double step_before = times.size() > 2 ? times.end()[-2] - times.end()[-3] : step;
  if (step < longest_frame && std::abs(step - step_before) <= jitter) return {};  // the rate has changed
  const double usual = median_step(times);
  if (step <= usual + jitter) return {};
  return known ? stated : usual;
}

}  // namespace clipfeed::media
