// How an `Epoch` puts the clips that are not yet seen into batches, rounds and steps.
#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <stdexcept>

#include "plan/epoch.h"
#include "plan/mix.h"

namespace clipfeed::plan {
namespace {

// The steps of this many rounds take turns, so that neighbouring steps show other videos.
constexpr size_t interleaved_rounds = 2;

// How many steps a batch of whole visits serves. Tiles that are left over go by themselves.
uint32_t windows_of(const Bucket& bucket) { return bucket.order == Order::tiles ? 1 : bucket.windows; }

}  // namespace

void Epoch::arrange(uint32_t ranks, uint64_t segment) {
  if (ranks < 1 || ranks > 1 << 24) throw std::invalid_argument("the number of ranks is out of range");
  ranks_ = ranks;
  units_.clear();
  batches_.clear();
  loads_.clear();
  steps_.clear();
  decks_.arrange(ranks);
  const Random random(Purpose::order, {options_.seed, options_.epoch, segment});
  const size_t wanted = segment ? 0 : options_.steps;
  const bool drops = options_.last_batch == LastBatch::drop;
  most_steps_ = drops && wanted ? wanted : SIZE_MAX;
  if (options_.budget) return arrange_packs(segment, random, drops ? 0 : wanted);
  arrange_batches(random);
  if (!drops) stretch(wanted);
}

void Epoch::arrange_batches(Random random) {
  const auto& buckets = clips_.buckets();
  Draft draft{random, {}, decltype(Draft::loose)(buckets.size())};
  // In order, the bottom of a deck must wait for its top.
  const auto comes_last = [&](uint32_t bucket) {
    return !options_.shuffle && buckets[bucket].order == Order::singly;
  };
  std::map<std::pair<bool, uint32_t>, Group> groups;
  for (uint32_t i = 0; i < buckets.size(); ++i)
    groups[{comes_last(i), options_.sync_buckets ? i : windows_of(buckets[i])}].push_back(i);
  for (const auto& [_, group] : groups) arrange_group(group, windows_of(buckets[group[0]]), draft);

  auto& rounds = draft.rounds;
  if (options_.shuffle) {
    draft.random.shuffle(std::span(rounds));
  } else {
    std::ranges::stable_sort(rounds, {},
                             [&](const Round& round) { return units_[batches_[round.first].begin]; });
  }
  spread(rounds, clips_.datasets(),
         [&](const Round& round) { return buckets[batches_[round.first].bucket].dataset; });
  const auto last = std::stable_partition(rounds.begin(), rounds.end(), [&](const Round& round) {
    return !comes_last(batches_[round.first].bucket);
  });
  add_steps({rounds.begin(), last}, false);
  add_steps({last, rounds.end()}, true);
}

// Spaces the rounds evenly among the decks' steps, unless they go after those. No round is parted by them.
void Epoch::add_steps(std::span<const Round> rounds, bool after_decks) {
  for (size_t begin = 0; begin < rounds.size(); begin += interleaved_rounds) {
    const auto some = rounds.subspan(begin, std::min(interleaved_rounds, rounds.size() - begin));
    const uint64_t before = after_decks
                                ? decks_.steps()
                                : (2 * uint64_t{begin} + some.size()) * decks_.steps() / (2 * rounds.size());
    for (uint32_t i = 0; i < std::ranges::max(some, {}, &Round::steps).steps; ++i) {
      for (const auto& [first, steps, tiled] : some) {
        if (i >= steps) continue;
        const auto number = static_cast<uint32_t>(before + steps_.size());
        steps_.push_back({first, tiled ? first + i * ranks_ : first, tiled ? 0 : i, steps - 1 - i, number});
      }
    }
  }
}

// A visit's windows stay on one rank, to be decoded together. Those of a visit that is partly seen are loose.
void Epoch::arrange_group(const Group& group, uint32_t windows, Draft& draft) {
  const auto cut = [&](uint32_t bucket, size_t from, std::vector<Batch>& batches) {
    if (options_.shuffle) draft.random.shuffle(std::span(units_).subspan(from));
    dealer().cut(bucket, from, units_.size(), batches);
  };
  std::vector<Batch> whole, rest;
  for (const uint32_t bucket : group) {
    if (clips_.buckets()[bucket].order == Order::tiles) {
      arrange_tiles(bucket, draft);
      continue;
    }
    if (clips_.buckets()[bucket].order == Order::singly) {
      draft.loose[bucket] = decks_.loose(clips_, bucket);
      std::erase_if(draft.loose[bucket], [&](uint32_t clip) { return seen_[clip]; });
      continue;
    }
    const size_t from = units_.size();
    for (const uint32_t sample : clips_.members(bucket)) {
      for (uint32_t visit = clips_.first(sample); visit < clips_.first(sample + 1); visit += windows) {
        const auto seen = seen_.begin() + visit;
        if (std::find(seen, seen + windows, true) == seen + windows) {
          units_.push_back(visit);
          continue;
        }
        for (uint32_t window = 0; window < windows; ++window) {
          if (!seen[window]) draft.loose[bucket].push_back(visit + window);
        }
      }
    }
    cut(bucket, from, whole);
  }
  if (windows > 1 && options_.last_batch == LastBatch::keep) loosen(group, windows, whole, draft);
  for (const uint32_t bucket : group) {
    const size_t from = units_.size();
    units_.insert(units_.end(), draft.loose[bucket].begin(), draft.loose[bucket].end());
    cut(bucket, from, windows > 1 ? rest : whole);
  }
  add_rounds(whole, windows, draft);
  add_rounds(rest, 1, draft);
}

// The videos' tiles are laid end to end and cut into runs. Through a round, each slot plays one run.
void Epoch::arrange_tiles(uint32_t bucket, Draft& draft) {
  const Bucket& own = clips_.buckets()[bucket];
  std::vector<uint32_t> samples(clips_.members(bucket).begin(), clips_.members(bucket).end()), tiles;
  if (options_.shuffle) draft.random.shuffle(std::span(samples));
  for (const uint32_t sample : samples) {
    for (uint32_t clip = clips_.first(sample); clip < clips_.first(sample + 1); ++clip) {
      if (!seen_[clip]) tiles.push_back(clip);
    }
  }
  const size_t slots = size_t{own.batch_size} * ranks_;
  std::span<const uint32_t> left = tiles;
  while (left.size() >= slots) {
    const auto length = static_cast<uint32_t>(std::min<size_t>(own.windows, left.size() / slots));
    std::vector<uint32_t> runs(left.size() / slots / length * slots);
    std::iota(runs.begin(), runs.end(), 0u);
    if (options_.shuffle) draft.random.shuffle(std::span(runs));
    for (size_t first = 0; first < runs.size(); first += slots) {
      draft.rounds.push_back({static_cast<uint32_t>(batches_.size()), length, true});
      const size_t from = units_.size();
      for (uint32_t step = 0; step < length; ++step) {
        for (size_t slot = 0; slot < slots; ++slot)
          units_.push_back(left[runs[first + slot] * length + step]);
      }
      dealer().cut(bucket, from, units_.size(), batches_);
    }
    left = left.subspan(runs.size() * length);
  }
  draft.loose[bucket].assign(left.begin(), left.end());
}

// Parts some visits' windows where keeping them together would take repeats.
void Epoch::loosen(const Group& group, uint32_t windows, std::vector<Batch>& whole, Draft& draft) const {
  const auto& buckets = clips_.buckets();
  const auto loose_shortfall = [&] {
    size_t batches = 0, clips = 0;
    for (const uint32_t bucket : group) {
      const size_t full = buckets[bucket].batch_size;
      batches += (draft.loose[bucket].size() + full - 1) / full;
      clips += draft.loose[bucket].size();
    }
    return dealer().shortfall(batches, clips);
  };
  const auto take = [&](size_t count) {
    for (; count > 0; --count, whole.pop_back()) {
      const Batch& batch = whole.back();
      for (uint32_t window = 0; window < windows; ++window) {
        for (uint32_t i = 0; i < batch.count; ++i)
          draft.loose[batch.bucket].push_back(units_[batch.begin + i] + window);
      }
    }
  };
  size_t samples = 0;
  for (const Batch& batch : whole) samples += batch.count;
  if (dealer().shortfall(whole.size(), samples) == 0 && loose_shortfall() == 0) return;
  const auto has_room = [&](const Batch& batch) { return buckets[batch.bucket].batch_size > 1; };
  std::stable_partition(whole.begin(), whole.end(), std::not_fn(has_room));
  take(whole.size() % ranks_);
  while (loose_shortfall() > 0 && !whole.empty() && has_room(whole.back())) take(ranks_);
}

void Epoch::add_rounds(std::vector<Batch>& batches, uint32_t windows, Draft& draft) {
  if (options_.shuffle) {
    draft.random.shuffle(std::span(batches));
  } else {
    std::ranges::sort(batches, {}, [&](const Batch& batch) { return units_[batch.begin]; });
  }
  spread(batches, clips_.datasets(),
         [&](const Batch& batch) { return clips_.buckets()[batch.bucket].dataset; });
  dealer().deal(batches);
  for (size_t i = 0; i < batches.size(); i += ranks_)
    draft.rounds.push_back({static_cast<uint32_t>(batches_.size() + i), windows});
  batches_.insert(batches_.end(), batches.begin(), batches.end());
}

}  // namespace clipfeed::plan
