#include "plan/epoch.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace clipfeed::plan {
namespace {

// The windows of this many batches of videos take turns, so that neighbouring steps show other videos.
constexpr size_t interleaved_rounds = 2;

}  // namespace

Epoch::Epoch(std::span<const int32_t> bucket_of, std::vector<Bucket> buckets, Options options,
             const std::vector<Segment>& finished, uint32_t ranks)
    : buckets_(std::move(buckets)), options_(options), bucket_starts_(buckets_.size() + 1) {
  if (options.windows < 1 || bucket_of.size() > (uint64_t{1} << 31) / options.windows) {
    throw std::invalid_argument("an epoch holds at most 2^31 clips");
  }
  for (const Bucket& bucket : buckets_) {
    if (bucket.batch_size < 1) throw std::invalid_argument("a batch size must be positive");
  }
  for (const int32_t bucket : bucket_of) {
    if (bucket >= 0) ++bucket_starts_.at(static_cast<size_t>(bucket) + 1);
  }
  std::partial_sum(bucket_starts_.begin(), bucket_starts_.end(), bucket_starts_.begin());
  members_.resize(bucket_starts_.back());
  std::vector<size_t> next = bucket_starts_;
  for (uint32_t sample = 0; sample < bucket_of.size(); ++sample) {
    if (bucket_of[sample] >= 0) members_[next[bucket_of[sample]]++] = sample;
  }

  seen_.resize(bucket_of.size() * options.windows);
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

std::span<const uint32_t> Epoch::members(size_t bucket) const {
  return std::span(members_).subspan(bucket_starts_[bucket],
                                     bucket_starts_[bucket + 1] - bucket_starts_[bucket]);
}

void Epoch::arrange(uint32_t ranks, Random random) {
  if (ranks < 1 || ranks > 1 << 24) throw std::invalid_argument("the number of ranks is out of range");
  ranks_ = ranks;
  units_.clear();
  batches_.clear();
  steps_.clear();
  std::vector<Step> rounds;  // here `window` is how many windows the round serves
  const auto count = static_cast<uint32_t>(buckets_.size());
  for (uint32_t begin = 0, end = 0; begin < count; begin = end) {
    end = options_.sync_buckets ? begin + 1 : count;
    arrange_buckets(begin, end, random, rounds);
  }

  if (options_.shuffle) {
    random.shuffle(std::span(rounds));
  } else {
    const auto position = [&](const Step& round) { return units_[batches_[round.first].begin]; };
    std::stable_sort(rounds.begin(), rounds.end(),
                     [&](const Step& a, const Step& b) { return position(a) < position(b); });
  }
  for (size_t begin = 0; begin < rounds.size(); begin += interleaved_rounds) {
    for (uint32_t window = 0; window < options_.windows; ++window) {
      for (size_t i = begin; i < std::min(begin + interleaved_rounds, rounds.size()); ++i) {
        if (window < rounds[i].window) steps_.push_back({rounds[i].first, window});
      }
    }
  }
}

// A sample's windows stay on one rank, to be decoded together. Those of a sample that is partly seen are
// loose.
void Epoch::arrange_buckets(uint32_t begin, uint32_t end, Random& random, std::vector<Step>& rounds) {
  const uint32_t windows = options_.windows;
  const auto cut = [&](uint32_t bucket, size_t from, std::vector<Batch>& batches) {
    if (options_.shuffle) random.shuffle(std::span(units_).subspan(from));
    dealer().cut(bucket, from, units_.size(), batches);
  };
  std::vector<Batch> whole, rest;
  LooseUnits loose(end - begin);
  for (uint32_t bucket = begin; bucket < end; ++bucket) {
    const size_t from = units_.size();
    for (const uint32_t sample : members(bucket)) {
      const auto seen = seen_.begin() + sample * ptrdiff_t{windows};
      if (std::find(seen, seen + windows, true) == seen + windows) {
        units_.push_back(sample * windows);
        continue;
      }
      for (uint32_t window = 0; window < windows; ++window) {
        if (!seen[window]) loose[bucket - begin].push_back(sample * windows + window);
      }
    }
    cut(bucket, from, whole);
  }
  if (windows > 1 && options_.last_batch == LastBatch::keep) loosen(whole, begin, loose);
  for (uint32_t bucket = begin; bucket < end; ++bucket) {
    const size_t from = units_.size();
    units_.insert(units_.end(), loose[bucket - begin].begin(), loose[bucket - begin].end());
    cut(bucket, from, rest);
  }
  add_rounds(whole, windows, random, rounds);
  add_rounds(rest, 1, random, rounds);
}

// Parts some samples' windows where keeping them together would take repeats.
void Epoch::loosen(std::vector<Batch>& whole, uint32_t first_bucket, LooseUnits& loose) const {
  const auto loose_shortfall = [&] {
    size_t batches = 0, clips = 0;
    for (size_t i = 0; i < loose.size(); ++i) {
      const size_t full = buckets_[first_bucket + i].batch_size;
      batches += (loose[i].size() + full - 1) / full;
      clips += loose[i].size();
    }
    return dealer().shortfall(batches, clips);
  };
  const auto take = [&](size_t count) {
    for (; count > 0; --count, whole.pop_back()) {
      const Batch& batch = whole.back();
      for (uint32_t window = 0; window < options_.windows; ++window) {
        for (uint32_t i = 0; i < batch.count; ++i)
          loose[batch.bucket - first_bucket].push_back(units_[batch.begin + i] + window);
      }
    }
  };
  size_t samples = 0;
  for (const Batch& batch : whole) samples += batch.count;
  if (dealer().shortfall(whole.size(), samples) == 0 && loose_shortfall() == 0) return;
  const auto has_room = [&](const Batch& batch) { return buckets_[batch.bucket].batch_size > 1; };
  std::stable_partition(whole.begin(), whole.end(), std::not_fn(has_room));
  take(whole.size() % ranks_);
  while (loose_shortfall() > 0 && !whole.empty() && has_room(whole.back())) take(ranks_);
}

void Epoch::add_rounds(std::vector<Batch>& batches, uint32_t windows, Random& random,
                       std::vector<Step>& rounds) {
  if (options_.shuffle) {
    random.shuffle(std::span(batches));
  } else {
    std::sort(batches.begin(), batches.end(),
              [&](const Batch& a, const Batch& b) { return units_[a.begin] < units_[b.begin]; });
  }
  dealer().deal(batches);
  for (size_t i = 0; i < batches.size(); i += ranks_)
    rounds.push_back({static_cast<uint32_t>(batches_.size() + i), windows});
  batches_.insert(batches_.end(), batches.begin(), batches.end());
}

size_t Epoch::batch_index(size_t step, uint32_t rank) const {
  if (rank >= ranks_) throw std::out_of_range("no such rank");
  // A step's batches are sorted by cost; rotating them spreads the most expensive over the ranks.
  const uint32_t first = steps_.at(step).first;
  const uint64_t rotation =
      options_.shuffle ? Random(Purpose::rotation, {options_.seed, options_.epoch, first}).below(ranks_) : 0;
  return first + (rank + rotation) % ranks_;
}

std::vector<Clip> Epoch::clips(size_t step, uint32_t rank) const {
  const size_t index = batch_index(step, rank);
  const Batch& batch = batches_[index];
  const auto fillers = members(batch.bucket);
  size_t filler = Random(Purpose::stand_in, {options_.seed, options_.epoch, index}).below(fillers.size());
  std::vector<Clip> clips;
  for (uint32_t i = 0; i < size(batch); ++i) {
    const bool repeat = i >= batch.count;
    const uint32_t clip =
        (repeat ? fillers[filler++ % fillers.size()] * options_.windows : units_[batch.begin + i]) +
        steps_[step].window;
    clips.push_back({clip / options_.windows, clip % options_.windows, repeat});
  }
  return clips;
}

std::vector<uint32_t> Epoch::stand_ins(size_t step, uint32_t rank, uint32_t slot, uint32_t count) const {
  Random random(Purpose::stand_in, {options_.seed, options_.epoch, step, rank, slot});
  const uint32_t bucket = batch(step, rank).bucket;
  std::vector<uint32_t> samples;
  // Spread over `size` members from `first`, since bad files tend to lie together.
  const auto add = [&](size_t first, size_t size) {
    const size_t tries = std::min<size_t>(size, count), start = size ? random.below(size) : 0;
    for (size_t i = 0; i < tries; ++i)
      samples.push_back(members_[(first + (start + i * size / tries) % size) % members_.size()]);
  };
  add(bucket_starts_[bucket], members(bucket).size());
  add(bucket_starts_[bucket + 1], members_.size() - members(bucket).size());
  return samples;
}

}  // namespace clipfeed::plan
