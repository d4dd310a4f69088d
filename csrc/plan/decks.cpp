#include "plan/decks.h"

#include <algorithm>
#include <stdexcept>

#include "plan/permutation.h"

namespace clipfeed::plan {
namespace {

// Each deck spaces its `own` steps evenly over `all` that the decks before it have left. So many of the first
// `steps` of those are its own.
uint32_t share(uint64_t steps, uint64_t own, uint64_t all) {
  return all ? static_cast<uint32_t>((steps * own + all / 2) / all) : 0;
}

}  // namespace

Decks::Decks(const Clips& clips, const Options& options) {
  for (uint32_t bucket = 0; bucket < clips.buckets().size(); ++bucket) {
    if (clips.buckets()[bucket].order != Order::singly) continue;
    Deck& deck = decks_.emplace_back();
    deck.bucket = bucket;
    deck.batch_size = clips.buckets()[bucket].batch_size;
    for (const uint32_t sample : clips.members(bucket))
      deck.firsts.push_back(deck.end += clips.first(sample + 1) - clips.first(sample));
    if (options.shuffle) deck.key = Random(Purpose::starts, {options.seed, options.epoch, bucket}).next();
  }
}

void Decks::arrange(uint32_t ranks) {
  ranks_ = ranks;
  steps_ = 0;
  for (Deck& deck : decks_) {
    deck.steps = (deck.end - deck.top) / deck.batch_size / ranks;
    deck.end = deck.top + deck.steps * deck.batch_size * ranks;
    steps_ += deck.steps;
  }
}

std::vector<uint32_t> Decks::shares(uint32_t steps, size_t buckets) const {
  std::vector<uint32_t> counts(buckets);
  uint32_t all = steps_;
  for (const Deck& deck : decks_) {
    steps -= counts[deck.bucket] = share(steps, deck.steps, all);
    all -= deck.steps;
  }
  return counts;
}

void Decks::take(uint32_t steps) {
  const auto counts = shares(steps, decks_.empty() ? 0 : decks_.back().bucket + 1);
  for (Deck& deck : decks_) deck.top += counts[deck.bucket] * deck.batch_size * ranks_;
}

void Decks::mark_taken(const Clips& clips, std::vector<bool>& seen) const {
  for (const Deck& deck : decks_) {
    for (uint32_t place = 0; place < deck.top; ++place) seen[clip(clips, deck.bucket, place)] = true;
  }
}

Batch Decks::batch(uint32_t step, uint32_t rank) const {
  if (step >= steps_) throw std::out_of_range("no such step");
  uint32_t all = steps_;
  for (auto deck = decks_.begin();; ++deck) {
    const uint32_t before = share(step, deck->steps, all);
    if (share(step + 1, deck->steps, all) > before)
      return {deck->bucket, deck->top + (before * ranks_ + rank) * deck->batch_size, deck->batch_size};
    step -= before;
    all -= deck->steps;
  }
}

uint32_t Decks::clip(const Clips& clips, uint32_t bucket, uint32_t place) const {
  const Deck& deck = deck_of(bucket);
  const uint32_t number = deck.key ? permuted(place, deck.firsts.back(), *deck.key) : place;
  const auto member =
      static_cast<size_t>(std::ranges::upper_bound(deck.firsts, number) - deck.firsts.begin() - 1);
  return clips.first(clips.members(bucket)[member]) + (number - deck.firsts[member]);
}

std::vector<uint32_t> Decks::loose(const Clips& clips, uint32_t bucket) const {
  const Deck& deck = deck_of(bucket);
  std::vector<uint32_t> found;
  for (uint32_t place = deck.end; place < deck.firsts.back(); ++place)
    found.push_back(clip(clips, bucket, place));
  return found;
}

const Decks::Deck& Decks::deck_of(uint32_t bucket) const {
  return *std::ranges::lower_bound(decks_, bucket, {}, &Deck::bucket);
}

}  // namespace clipfeed::plan
