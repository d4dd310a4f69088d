#include "plan/assign.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <tuple>

#include "plan/random.h"

namespace clipfeed::plan {
namespace {

// Sizes made for different areas round to slightly different aspects. A draw should reach them all.
constexpr double draw_tolerance = 1.1;

// The sizes that a picture may go to, smallest first. Only those with a weight among the first `lengths`
// count.
std::vector<size_t> suitable_sizes(const Grid& grid, int32_t width, int32_t height, double aspect,
                                   size_t lengths) {
  const auto fits = [&](size_t size) {
    return grid.sizes[size].first <= width && grid.sizes[size].second <= height;
  };
  const auto area = [&](size_t size) { return int64_t{grid.sizes[size].first} * grid.sizes[size].second; };
  const auto shape = [&](size_t size) {
    return static_cast<double>(grid.sizes[size].first) / grid.sizes[size].second;
  };
  const auto distance = [&](size_t size) { return std::max(shape(size) / aspect, aspect / shape(size)); };
  const auto weighted = [&](size_t size) {
    const double* first = &grid.weights[size * grid.lengths.size()];
    return std::any_of(first, first + lengths, [](double weight) { return weight > 0; });
  };

  std::vector<size_t> sizes;
  for (size_t size = 0; size < grid.sizes.size(); ++size) {
    if ((grid.upscale || fits(size)) && (grid.weights.empty() || weighted(size))) sizes.push_back(size);
  }
  if (sizes.empty()) return sizes;
  const size_t nearest = *std::min_element(sizes.begin(), sizes.end(),
                                           [&](size_t a, size_t b) { return distance(a) < distance(b); });
  const double tolerance = grid.weights.empty() ? 1 : draw_tolerance;
  std::erase_if(sizes, [&](size_t size) {
    return std::max(shape(size) / shape(nearest), shape(nearest) / shape(size)) > tolerance;
  });
  std::stable_sort(sizes.begin(), sizes.end(), [&](size_t a, size_t b) { return area(a) < area(b); });
  const size_t smallest = sizes.front();
  std::erase_if(sizes, [&](size_t size) { return !fits(size); });
  if (sizes.empty()) sizes.push_back(smallest);  // upscale as little as possible
  return sizes;
}

// The buckets open to one shape, with their running sum of weights.
struct Choices {
  std::vector<int32_t> buckets;
  std::vector<double> sums;
};

Choices list_choices(const Grid& grid, int32_t width, int32_t height, double aspect, size_t lengths) {
  if (lengths == 0) return {{too_short}, {}};
  const auto sizes = suitable_sizes(grid, width, height, aspect, lengths);
  if (sizes.empty())
    return {
        {suitable_sizes(grid, width, height, aspect, grid.lengths.size()).empty() ? too_small : too_short},
        {}};
  if (grid.weights.empty())
    return {{static_cast<int32_t>(sizes.back() * grid.lengths.size() + lengths - 1)}, {}};
  Choices choices;
  double sum = 0;
  for (const size_t size : sizes) {
    for (size_t bucket = size * grid.lengths.size(), end = bucket + lengths; bucket < end; ++bucket) {
      if (grid.weights[bucket] <= 0) continue;
      choices.buckets.push_back(static_cast<int32_t>(bucket));
      choices.sums.push_back(sum += grid.weights[bucket]);
    }
  }
  return choices;
}

}  // namespace

void assign_buckets(const Shapes& shapes, const Grid& grid, uint64_t seed, uint64_t epoch,
                    std::span<int32_t> out) {
  const bool weights_fit =
      grid.weights.empty() || grid.weights.size() == grid.sizes.size() * grid.lengths.size();
  for (const size_t size :
       {shapes.width.size(), shapes.height.size(), shapes.frames.size(), shapes.aspect.size()}) {
    if (size != out.size() || !weights_fit) throw std::invalid_argument("the arrays differ in length");
  }
  // Most samples share a few shapes. The bound is for images, which may all differ.
  constexpr size_t max_known = 1 << 14;
  std::map<std::tuple<int32_t, int32_t, double, size_t>, Choices> known;
  for (size_t i = 0; i < out.size(); ++i) {
    const auto lengths = static_cast<size_t>(
        std::upper_bound(grid.lengths.begin(), grid.lengths.end(), shapes.frames[i]) - grid.lengths.begin());
    const double aspect = shapes.aspect[i] > 0 ? shapes.aspect[i] : 1;
    if (known.size() == max_known) known.clear();
    const auto [entry, is_new] = known.try_emplace({shapes.width[i], shapes.height[i], aspect, lengths});
    Choices& choices = entry->second;
    if (is_new) choices = list_choices(grid, shapes.width[i], shapes.height[i], aspect, lengths);
    auto chosen = choices.sums.begin();
    if (choices.buckets.size() > 1) {
      const double draw = Random(Purpose::bucket, {seed, epoch, i}).fraction() * choices.sums.back();
      chosen = std::upper_bound(chosen, choices.sums.end() - 1, draw);
    }
    out[i] = choices.buckets[static_cast<size_t>(chosen - choices.sums.begin())];
  }
}

}  // namespace clipfeed::plan
