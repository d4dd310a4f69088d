#include "plan/epoch.h"

#include <algorithm>
#include <stdexcept>

namespace clipfeed::plan {

Epoch::Epoch(const std::vector<Dataset>& datasets, Options options, const std::vector<Segment>& finished,
             uint32_t ranks)
    : options_(options), clips_(datasets, options), seen_(clips_.size()) {
  uint64_t segment = 0;
  for (const auto& [earlier_ranks, taken] : finished) {
    arrange(earlier_ranks, {Purpose::order, {options.seed, options.epoch, segment++}});
    if (taken > steps()) throw std::invalid_argument("the state counts more steps than its epoch has");
    for (size_t step = 0; step < taken; ++step) {
      for (const Batch& batch : std::span(batches_).subspan(steps_[step].first, ranks_)) {
        for (uint32_t i = 0; i < batch.count; ++i)
          seen_[units_[batch.begin + i] + steps_[step].window] = true;
      }
    }
  }
  arrange(ranks, {Purpose::order, {options.seed, options.epoch, segment}});
}

size_t Epoch::batch_index(size_t step, uint32_t rank) const {
  if (rank >= ranks_) throw std::out_of_range("no such rank");
  // A step's batches are sorted by cost; rotating them spreads the most expensive over the ranks.
  const Step& own = steps_.at(step);
  Random random(Purpose::rotation, {options_.seed, options_.epoch, own.round});
  return own.first + (rank + (options_.shuffle ? random.below(ranks_) : 0)) % ranks_;
}

std::vector<Clip> Epoch::clips(size_t step, uint32_t rank) const {
  const size_t index = batch_index(step, rank);
  const Batch& batch = batches_[index];
  const auto fillers = clips_.members(batch.bucket);
  size_t filler = Random(Purpose::stand_in, {options_.seed, options_.epoch, index}).below(fillers.size());
  std::vector<Clip> clips;
  for (uint32_t i = 0; i < size(batch); ++i) {
    const bool repeat = i >= batch.count;
    const uint32_t sample =
        repeat ? fillers[filler++ % fillers.size()] : clips_.sample_of(units_[batch.begin + i]);
    const uint32_t window = repeat ? 0 : units_[batch.begin + i] - clips_.first(sample);
    clips.push_back({clips_.own_number(batch.bucket, sample), window + steps_[step].window, repeat});
  }
  return clips;
}

std::vector<size_t> Epoch::group(size_t step) const {
  std::vector<size_t> found{step};
  for (size_t other = step + 1, later = steps_.at(step).later; found.size() <= later; ++other) {
    if (steps_[other].round == steps_[step].round) found.push_back(other);
  }
  return found;
}

std::vector<uint32_t> Epoch::stand_ins(size_t step, uint32_t rank, uint32_t slot, uint32_t count) const {
  Random random(Purpose::stand_in, {options_.seed, options_.epoch, step, rank, slot});
  const uint32_t bucket = batch(step, rank).bucket;
  const auto own = clips_.members(bucket), all = clips_.dataset_members(bucket);
  std::vector<uint32_t> samples;
  // Spread over `size` members from `first`, since bad files tend to lie together.
  const auto add = [&](size_t first, size_t size) {
    const size_t tries = std::min<size_t>(size, count), start = size ? random.below(size) : 0;
    for (size_t i = 0; i < tries; ++i)
      samples.push_back(
          clips_.own_number(bucket, all[(first + (start + i * size / tries) % size) % all.size()]));
  };
  const auto before = static_cast<size_t>(own.data() - all.data());
  add(before, own.size());
  add(before + own.size(), all.size() - own.size());
  return samples;
}

}  // namespace clipfeed::plan
