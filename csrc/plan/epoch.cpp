#include "plan/epoch.h"

#include <algorithm>
#include <stdexcept>

namespace clipfeed::plan {

Epoch::Epoch(const std::vector<Dataset>& datasets, Options options, const std::vector<Segment>& finished,
             std::optional<uint32_t> ranks, const Seen* earlier)
    : options_(options),
      clips_(datasets, options, options.budget || earlier),
      decks_(clips_, options),
      seen_(clips_.size()) {
  if (earlier) leave_out(earlier_ = *earlier);
  uint64_t segment = 0;
  for (const auto& [earlier_ranks, taken] : finished) {
    arrange(earlier_ranks, segment++);
    if (taken > steps()) throw std::invalid_argument("the state counts more steps than its epoch has");
    const size_t listed = listed_before(taken);
    decks_.take(static_cast<uint32_t>(taken - listed));
    for (size_t step = 0; step < listed; ++step) {
      for (const Batch& batch : std::span(batches_).subspan(steps_[step].first, ranks_)) {
        for (uint32_t i = 0; i < batch.count; ++i)
          seen_[units_[batch.begin + i] + steps_[step].window] = true;
      }
    }
  }
  if (ranks) arrange(*ranks, segment);
}

// A sample that now has fewer windows gets no more than it is owed.
void Epoch::leave_out(const Seen& earlier) {
  for (uint32_t sample = 0; sample < clips_.samples(); ++sample) {
    const uint32_t first = clips_.first(sample), count = clips_.first(sample + 1) - first;
    size_t beyond = 0;
    for (size_t window = count; window < earlier.count(sample); ++window)
      beyond += earlier.has(sample, window);
    for (uint32_t window = count; window-- > 0;) {
      const bool is_waived = !earlier.has(sample, window) && beyond > 0;
      if (is_waived) waived_.push_back(first + window), --beyond;
      seen_[first + window] = is_waived || earlier.has(sample, window);
    }
  }
}

Seen Epoch::seen() const {
  std::vector<bool> own = seen_;
  decks_.mark_taken(clips_, own);
  for (const uint32_t clip : waived_) own[clip] = false;
  Seen all;
  for (uint32_t sample = 0; sample < clips_.samples(); ++sample) {
    const size_t first = clips_.first(sample), count = clips_.first(sample + 1) - first;
    for (size_t window = 0; window < std::max(count, earlier_.count(sample)); ++window)
      all.windows.push_back(earlier_.has(sample, window) || (window < count && own[first + window]));
    all.first.push_back(all.windows.size());
  }
  return all;
}

size_t Epoch::listed_before(size_t step) const {
  if (!decks_.steps()) return std::min(step, steps_.size());
  return static_cast<size_t>(std::ranges::lower_bound(steps_, step, {}, &Step::number) - steps_.begin());
}

const Epoch::Step* Epoch::listed(size_t step) const {
  if (step >= steps()) throw std::out_of_range("no such step");
  const size_t index = listed_before(step);
  return index < steps_.size() && steps_[index].number == step ? &steps_[index] : nullptr;
}

std::vector<size_t> Epoch::listed_steps() const {
  std::vector<size_t> numbers;
  for (const Step& step : std::span(steps_).first(listed_before(steps()))) numbers.push_back(step.number);
  return numbers;
}

std::vector<uint32_t> Epoch::full_steps() const {
  return decks_.shares(static_cast<uint32_t>(steps() - listed_before(steps())), clips_.buckets().size());
}

std::vector<uint32_t> Epoch::clips_by_bucket() const {
  std::vector<uint32_t> counts(clips_.buckets().size());
  for (const Step& step : std::span(steps_).first(listed_before(steps()))) {
    for (const Batch& batch : std::span(batches_).subspan(step.first, ranks_)) {
      for (uint32_t slot = 0; slot < batch.count; ++slot) ++counts[bucket_at(batch, slot)];
    }
  }
  return counts;
}

uint32_t Epoch::bucket_at(const Batch& batch, uint32_t slot) const {
  const bool is_packed = options_.budget && slot < batch.count;
  return is_packed ? clips_.bucket_of(clips_.sample_of(units_[batch.begin + slot])) : batch.bucket;
}

size_t Epoch::batch_index(const Step& step, uint32_t rank) const {
  // A step's batches are sorted by cost; rotating them spreads the most expensive over the ranks.
  Random random(Purpose::rotation, {options_.seed, options_.epoch, step.round});
  return step.first + (rank + (options_.shuffle ? random.below(ranks_) : 0)) % ranks_;
}

Batch Epoch::batch(size_t step, uint32_t rank) const {
  if (rank >= ranks_) throw std::out_of_range("no such rank");
  if (const Step* own = listed(step)) return batches_[batch_index(*own, rank)];
  return decks_.batch(static_cast<uint32_t>(step - listed_before(step)), rank);
}

std::vector<Clip> Epoch::clips(size_t step, uint32_t rank) const {
  const Batch batch = this->batch(step, rank);
  const Step* own = listed(step);
  std::vector<Clip> clips;
  for (uint32_t place = batch.begin; place < batch.begin + batch.count; ++place) {
    const uint32_t clip = own ? units_[place] + own->window : decks_.clip(clips_, batch.bucket, place);
    const uint32_t sample = clips_.sample_of(clip);
    const uint32_t bucket = bucket_at(batch, place - batch.begin);
    clips.push_back({clips_.own_number(bucket, sample), clip - clips_.first(sample), false, bucket});
  }
  if (!own) return clips;
  const size_t index = batch_index(*own, rank);
  const auto fillers = clips_.members(batch.bucket);
  size_t filler = Random(Purpose::stand_in, {options_.seed, options_.epoch, index}).below(fillers.size());
  while (clips.size() < size(batch))
    clips.push_back({clips_.own_number(batch.bucket, fillers[filler++ % fillers.size()]), own->window, true,
                     batch.bucket});
  return clips;
}

std::vector<size_t> Epoch::group(size_t step) const {
  std::vector<size_t> found{step};
  const Step* own = listed(step);
  for (const Step* other = own; own && found.size() <= own->later;) {
    if ((++other)->round == own->round) found.push_back(other->number);
  }
  std::erase_if(found, [&](size_t number) { return number >= steps(); });
  return found;
}

std::vector<uint32_t> Epoch::stand_ins(size_t step, uint32_t rank, uint32_t slot, uint32_t count) const {
  Random random(Purpose::stand_in, {options_.seed, options_.epoch, step, rank, slot});
  const uint32_t bucket = bucket_at(batch(step, rank), slot);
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
