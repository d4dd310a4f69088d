// How an `Epoch` of batches gets the number of steps that all epochs have.
#include <algorithm>
#include <numeric>
#include <tuple>

#include "plan/epoch.h"

namespace clipfeed::plan {

// Halves the steps with the largest batches. Only a batch of one clip leaves a half that needs a repeat.
void Epoch::stretch(size_t wanted) {
  if (steps_.empty() && steps() && steps() < wanted) {
    const auto first = static_cast<uint32_t>(batches_.size());
    batches_.resize(batches_.size() + ranks_, {decks_.batch(0, 0).bucket, 0, 0});
    steps_.push_back({first, first, 0, 0, decks_.steps()});
  }
  while (!steps_.empty() && steps() < wanted) {
    Random random(Purpose::stretch, {options_.seed, options_.epoch, steps_.size()});
    std::vector<std::tuple<uint32_t, uint32_t, uint64_t, size_t>> by_size;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const auto [least, most] =
          std::ranges::minmax(std::span(batches_).subspan(steps_[i].first, ranks_), {}, &Batch::count);
      by_size.emplace_back(least.count, most.count, random.next(), i);
    }
    std::ranges::sort(by_size, std::greater());
    // None is halved while the half of another is larger.
    const uint32_t largest = std::get<0>(by_size[0]);
    std::vector<bool> chosen(steps_.size());
    for (const auto& [least, most, draw, i] :
         std::span(by_size).first(std::min(wanted - steps(), by_size.size())))
      chosen[i] = largest < 2 || least > largest / 2;
    halve(chosen);
  }
}

// The halves are rounds of their own.
void Epoch::halve(const std::vector<bool>& chosen) {
  std::vector<Step> steps;
  uint32_t added = 0;
  for (size_t i = 0; i < steps_.size(); ++i) {
    Step step = steps_[i];
    step.number += added;
    if (!chosen[i]) {
      steps.push_back(step);
      continue;
    }
    for (const uint32_t half : {0u, 1u}) {
      const auto first = static_cast<uint32_t>(batches_.size());
      for (uint32_t rank = 0; rank < ranks_; ++rank) {
        const auto [bucket, begin, count] = batches_[step.first + rank];
        const uint32_t larger = (count + 1) / 2;
        batches_.push_back({bucket, begin + half * larger, half ? count - larger : larger});
      }
      steps.push_back({first, first, step.window, 0, step.number + half});
    }
    ++added;
  }
  steps_ = std::move(steps);
  std::vector<uint32_t> later(batches_.size() / ranks_);
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step)
    step->later = later[step->round / ranks_]++;
}

}  // namespace clipfeed::plan
