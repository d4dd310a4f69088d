#include "sound/timeline.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace clipfeed::sound {
namespace {

constexpr double most_wobble = 0.042;  // from 20 ms early to 20 ms late
constexpr double least_gap = 0.002;

// What a frame's timestamp says of when the first frame starts, if no sample is missing in between.
struct Vote {
  size_t frame;
  double start;
};

// The votes after which the timestamps move for good, out of or into a stretch where they are steady.
std::vector<bool> find_steps(std::span<const Vote> votes, double tick) {
  const size_t count = votes.size();
  std::vector<bool> steps(count);
  std::vector<std::pair<double, double>> later(count + 1, {INFINITY, -INFINITY});
  for (size_t i = count; i-- > 0;)
    later[i] = {std::min(later[i + 1].first, votes[i].start), std::max(later[i + 1].second, votes[i].start)};
  const auto steady = [&](size_t i) {
    return i > 0 && i < count && std::abs(votes[i].start - votes[i - 1].start) <= tick + 1e-4;
  };
  double least = INFINITY, most = -INFINITY;
  for (size_t i = 0; i < count; ++i) {
    const double apart = std::max(later[i].first - most, least - later[i].second);
    steps[i] = i > 0 && apart > least_gap + tick && steady(i - 1) + steady(i + 1) > (i < 3 || i + 3 > count);
    least = std::min(least, votes[i].start);
    most = std::max(most, votes[i].start);
  }
  return steps;
}

// A whole number of frames after the opening, if the votes allow that, so that every window agrees.
double settle(std::span<const Vote> votes, double elapsed, double grid, double tick, double opening) {
  std::vector<double> starts;
  for (const Vote& vote : votes) starts.push_back(vote.start + elapsed);
  std::ranges::sort(starts);
  const auto middle = std::span(starts).subspan(starts.size() / 4, starts.size() - starts.size() / 4 * 2);
  const double mean = std::accumulate(middle.begin(), middle.end(), 0.0) / static_cast<double>(middle.size());
  const double snapped = opening + std::round((mean - opening) / grid) * grid;
  const double wobble = std::max(0.0, middle.back() - middle.front() - tick);  // beyond the clock's rounding
  return std::abs(snapped - mean) <= tick + 2 * wobble ? snapped : mean;
}

}  // namespace

std::vector<Run> find_runs(const std::vector<Stamp>& frames, double tick, double opening) {
  std::vector<double> elapsed{0};
  std::vector<Vote> votes;
  for (size_t i = 0; i < frames.size(); ++i) {
    if (frames[i].time) votes.push_back({i, *frames[i].time - elapsed[i]});
    elapsed.push_back(elapsed[i] + static_cast<double>(frames[i].samples) / frames[i].rate);
  }

  std::vector<Run> runs;
  const auto add = [&](std::span<const Vote> own, size_t first, size_t stop) {
    // The first frame after a seek and the last of a track may have odd lengths.
    const size_t inner = std::min(first + 1, stop - 1);
    int64_t unit = frames[inner].samples;
    for (size_t i = inner; i + 1 < stop; ++i) unit = std::gcd(unit, frames[i].samples);
    const double grid = static_cast<double>(std::max<int64_t>(unit, 1)) / frames[inner].rate;
    const double shift = settle(own, elapsed[inner], grid, tick, opening) - elapsed[inner];
    for (size_t i = first; i < stop; ++i) {
      if (i == first || frames[i].changes_format) runs.push_back({i, i, shift + elapsed[i]});
      ++runs.back().stop;
    }
  };
  // Large jumps first, so that small ones are judged among their neighbours.
  for (size_t begin = 0, end = 0; begin < votes.size(); begin = end) {
    while (end < votes.size() && std::abs(votes[end].start - votes[begin].start) <= most_wobble + tick) ++end;
    const std::vector<bool> steps = find_steps(std::span(votes).subspan(begin, end - begin), tick);
    for (size_t from = begin, to = begin + 1; to <= end; ++to) {
      if (to < end && !steps[to - begin]) continue;
      add(std::span(votes).subspan(from, to - from), from ? votes[from].frame : 0,
          to < votes.size() ? votes[to].frame : frames.size());
      from = to;
    }
  }
  return runs;
}

}  // namespace clipfeed::sound
