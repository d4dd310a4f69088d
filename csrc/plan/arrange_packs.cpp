// How an `Epoch` with a budget puts the clips that are not yet seen into packs and steps.
//
// Packs are filled in a random order, so each is a fair draw of the data. Those whose attention costs are
// neighbours then share a step. Only steps at the rare ends of that order need any levelling.
#include <algorithm>
#include <deque>

#include "plan/epoch.h"

namespace clipfeed::plan {
namespace {

constexpr size_t trim_rounds = 8, trimmed_steps = 16;

struct Filled {
  std::span<Item> items;
  double attention = 0;
};

void sort_heaviest_first(std::span<Filled> packs) {
  std::ranges::stable_sort(packs, std::greater(), &Filled::attention);
}

// The lightest come last, and after them the one that took the last clips.
std::vector<Filled> sorted_packs(std::span<Item> items, const Options& options, uint32_t ranks) {
  std::vector<Filled> packs;
  size_t begin = 0;
  for (const uint32_t end : fill_packs(items, options.budget)) {
    const auto own = items.subspan(begin, end - begin);
    packs.push_back({own, attention_of(own)});
    begin = end;
  }
  const bool drops = options.last_batch == LastBatch::drop;
  if (drops && !packs.empty()) {
    uint64_t last = 0;
    for (const Item& item : packs.back().items) last += item.cost;
    const bool is_short = last + std::ranges::min(items, {}, &Item::cost).cost <= options.budget;
    packs.resize((packs.size() - is_short) / ranks * ranks);
  }
  if (!packs.empty()) sort_heaviest_first(std::span(packs).first(packs.size() - !drops));
  return packs;
}

bool are_level(std::span<const Filled> step) {
  const auto [least, most] = std::ranges::minmax(step, {}, &Filled::attention);
  double sum = 0;
  for (const Filled& pack : step) sum += pack.attention;
  return is_level(least.attention, sum / static_cast<double>(step.size()), most.attention);
}

// Attention costs lie far apart at both ends of their order. So the heaviest packs trade with the lightest,
// and both move to the middle. Their clips then lie in the `store`.
void trim_ends(std::span<Filled> packs, size_t ranks, uint32_t budget, std::deque<Pack>& store) {
  for (size_t round = 0; round < trim_rounds; ++round) {
    size_t count = 0;
    for (size_t first = 0; first + ranks <= packs.size() && first <= packs.size() / 3; first += ranks) {
      if (!are_level(packs.subspan(first, ranks))) count = std::min(first + ranks, packs.size() / 3);
      if (first >= trimmed_steps * ranks) break;
    }
    if (!count) return;
    for (size_t i = 0; i < count; ++i) {
      Filled* ends[] = {&packs[i], &packs[packs.size() - 1 - (i + round) % count]};
      Pack pair[2];
      for (const int end : {0, 1}) pair[end].assign(ends[end]->items.begin(), ends[end]->items.end());
      level_pair(pair[0], pair[1], budget);
      for (const int end : {0, 1}) *ends[end] = {store.emplace_back(pair[end]), attention_of(pair[end])};
    }
    sort_heaviest_first(packs);
  }
}

// Makes `wanted` packs of those after the first `whole`. If they lack the clips, others give their smallest.
std::vector<Pack> short_packs(std::vector<Filled>& packs, size_t whole, size_t wanted) {
  std::vector<Pack> shorter;
  for (const Filled& pack : std::span(packs).subspan(whole))
    shorter.emplace_back(pack.items.begin(), pack.items.end());
  packs.resize(whole);
  split_packs(shorter, wanted);
  for (auto pack = packs.rbegin(); pack != packs.rend() && shorter.size() < wanted; ++pack) {
    if (pack->items.size() < 2) continue;
    std::swap(*std::ranges::min_element(pack->items, {}, &Item::cost), pack->items.back());
    shorter.push_back({pack->items.back()});
    pack->items = pack->items.first(pack->items.size() - 1);
    pack->attention = attention_of(pack->items);
  }
  for (auto pack = packs.rbegin(); pack != packs.rend() && shorter.size() < wanted; ++pack) {
    for (; pack->items.size() > 1 && shorter.size() < wanted;
         pack->items = pack->items.first(pack->items.size() - 1))
      shorter.push_back({pack->items.back()});
    pack->attention = attention_of(pack->items);
  }
  std::ranges::stable_sort(shorter, std::greater(), [](const Pack& pack) { return attention_of(pack); });
  shorter.resize(wanted);
  return shorter;
}

}  // namespace

void Epoch::arrange_packs(uint64_t segment, Random random, size_t least_steps) {
  std::vector<Item> items = clips_.items(seen_);
  if (options_.shuffle)
    Random(Purpose::packs, {options_.seed, options_.draws, segment}).shuffle(std::span(items));
  std::vector<Filled> packs = sorted_packs(items, options_, ranks_);
  const size_t steps = (packs.size() + ranks_ - 1) / ranks_, more = std::max(steps, least_steps) - steps;
  const size_t whole = packs.size() / ranks_ - std::min(more, packs.size() / ranks_);
  std::vector<Pack> shorter = short_packs(packs, whole * ranks_, (steps + more - whole) * ranks_);

  std::deque<Pack> store;
  const auto full = std::span(packs).first(packs.size() - (shorter.empty() && !packs.empty()));
  if (!options_.is_trial) trim_ends(full, ranks_, options_.budget, store);

  units_.reserve(items.size());
  const auto add = [&](std::span<const Item> pack) {
    const uint32_t bucket = clips_.bucket_of(clips_.sample_of((pack.empty() ? items[0] : pack[0]).clip));
    batches_.push_back({bucket, static_cast<uint32_t>(units_.size()), static_cast<uint32_t>(pack.size())});
    Load& load = loads_.emplace_back(Load{0, attention_of(pack)});
    for (const Item& item : pack) units_.push_back(item.clip), load.cost += item.cost;
  };
  const auto add_levelled = [&](std::span<Pack> step) {
    if (!options_.is_trial) level_packs(step, options_.budget);
    for (const Pack& pack : step) add(pack);
  };
  for (size_t first = 0; first < packs.size(); first += ranks_) {
    const auto step = std::span(packs).subspan(first, ranks_);
    if (are_level(step)) {
      for (const Filled& pack : step) add(pack.items);
      continue;
    }
    std::vector<Pack> copies;
    for (const Filled& pack : step) copies.emplace_back(pack.items.begin(), pack.items.end());
    add_levelled(copies);
  }
  for (size_t first = 0; first < shorter.size(); first += ranks_)
    add_levelled(std::span(shorter).subspan(first, ranks_));

  std::vector<Round> rounds;
  for (size_t first = 0; first < batches_.size(); first += ranks_)
    rounds.push_back({static_cast<uint32_t>(first)});
  if (options_.shuffle) {
    random.shuffle(std::span(rounds));
  } else {
    std::stable_sort(rounds.begin(), rounds.begin() + static_cast<ptrdiff_t>(whole), [&](Round a, Round b) {
      return units_[batches_[a.first].begin] < units_[batches_[b.first].begin];
    });
  }
  add_steps(rounds, false);
}

}  // namespace clipfeed::plan
