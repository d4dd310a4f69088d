#include "plan/packs.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <queue>
#include <stdexcept>

namespace clipfeed::plan {
namespace {

constexpr size_t waiting_items = 64;  // from which a pack's gap is filled
constexpr size_t givable_items = 12, paired_items = 14;
constexpr int64_t fine_gap = 1000, coarse_gap = 250;  // the budget over these is a gap that is good, or fair
constexpr double level_tolerance = 0.03;
constexpr size_t level_rounds = 24, most_bundles = 14, single_bundles = 3;
constexpr size_t none = SIZE_MAX;

// Up to two items of a list, by their rising places.
struct Choice {
  int64_t cost = 0;
  size_t first = none, second = none;
};

// Appends each of the items from `from` on, and perhaps pairs of them.
void list_choices(const Pack& items, size_t from, bool pairs, std::vector<Choice>& choices) {
  for (size_t i = from; i < items.size(); ++i) choices.push_back({items[i].cost, i});
  std::vector<size_t> places;
  for (size_t i = from; pairs && i < items.size() && places.size() < paired_items; ++i) {
    const auto is_alike = [&](size_t place) { return items[place].cost == items[i].cost; };
    if (std::ranges::count_if(places, is_alike) == 2) continue;
    for (const size_t place : places)
      choices.push_back({int64_t{items[place].cost} + items[i].cost, place, i});
    places.push_back(i);
  }
}

void move_items(const Choice& choice, Pack& from, Pack& to) {
  for (const size_t place : {choice.second, choice.first}) {
    if (place == none) continue;
    to.push_back(from[place]);
    from.erase(from.begin() + static_cast<ptrdiff_t>(place));
  }
}

// A pack takes the clips that fit as they come. The first that does not fit opens the next pack, and is never
// traded away, so that large clips do not pile up. The gap is narrowed by trading clips for waiting ones.
class Filler {
 public:
  Filler(std::span<const Item> items, uint32_t budget) : unread_(items), budget_(budget) {}

  // Empty after the last.
  const Pack& next() {
    pack_.clear();
    room_ = budget_;
    std::erase_if(waiting_, [&](const Item& item) { return take(item); });
    while (waiting_.size() < waiting_items && !unread_.empty()) {
      if (!take(unread_[0])) waiting_.push_back(unread_[0]);
      unread_ = unread_.subspan(1);
    }
    if (pack_.empty() && !waiting_.empty()) throw std::invalid_argument("a clip is past the budget");
    while (room_ > budget_ / fine_gap && (trade(false) || (room_ > budget_ / coarse_gap && trade(true)))) {
    }
    return pack_;
  }

 private:
  bool take(const Item& item) {
    if (item.cost > room_) return false;
    pack_.push_back(item);
    room_ -= item.cost;
    return true;
  }

  bool trade(bool pairs) {
    gives_.assign(1, {});
    takes_.clear();
    list_choices(pack_, std::max(pack_.size(), givable_items + 1) - givable_items, pairs, gives_);
    list_choices(waiting_, 0, pairs, takes_);
    Choice best_give, best_take;
    int64_t best = 0;
    for (const Choice& give : gives_) {
      for (const Choice& take : takes_) {
        const int64_t gain = take.cost - give.cost;
        if (static_cast<uint64_t>(gain - best - 1) >= static_cast<uint64_t>(room_ - best)) continue;
        best = gain, best_give = give, best_take = take;  // the gain is above `best`, and within the room
      }
      if (room_ - best <= budget_ / fine_gap) break;
    }
    move_items(best_give, pack_, waiting_);
    move_items(best_take, waiting_, pack_);
    room_ -= best;
    return best > 0;
  }

  std::span<const Item> unread_;
  int64_t budget_, room_ = 0;
  Pack pack_, waiting_;
  std::vector<Choice> gives_, takes_;
};

void sort_largest_first(Pack& pack) { std::ranges::stable_sort(pack, std::greater(), &Item::tokens); }

// Clips that change packs together.
struct Bundle {
  std::span<const Item> items;
  int64_t cost = 0;
  double attention = 0;
};

// The largest clips go singly, and the others in ever smaller halves.
void add_bundles(std::span<const Item> left, size_t most, std::vector<Bundle>& bundles) {
  for (size_t made = 0; !left.empty(); ++made) {
    const size_t free = most - made;
    const bool singly = made < single_bundles || left.size() <= free;
    const auto items = left.first(singly      ? 1
                                  : free == 1 ? left.size()
                                              : std::min(left.size() / 2, left.size() - free + 1));
    Bundle& bundle = bundles.emplace_back(Bundle{items, 0, attention_of(items)});
    for (const Item& item : items) bundle.cost += item.cost;
    left = left.subspan(items.size());
  }
}

}  // namespace

double attention_of(std::span<const Item> pack) {
  double sum = 0;
  for (const Item& item : pack) sum += item.attention();
  return sum;
}

std::vector<uint32_t> fill_packs(std::span<Item> items, uint32_t budget) {
  Filler filler(items, budget);  // it has read all that is overwritten
  std::vector<uint32_t> ends;
  for (size_t written = 0; written < items.size(); ends.push_back(static_cast<uint32_t>(written))) {
    for (const Item& item : filler.next()) items[written++] = item;
  }
  return ends;
}

void split_packs(std::vector<Pack>& packs, size_t wanted) {
  std::priority_queue<std::pair<double, size_t>> by_attention;
  const auto offer = [&](size_t i) {
    if (packs[i].size() > 1) by_attention.emplace(attention_of(packs[i]), i);
  };
  for (size_t i = 0; i < packs.size(); ++i) offer(i);
  while (packs.size() < wanted && !by_attention.empty()) {
    const size_t index = by_attention.top().second;
    by_attention.pop();
    sort_largest_first(packs[index]);
    Pack halves[2];
    double lead = 0;
    for (const Item& item : packs[index]) {
      halves[lead > 0].push_back(item);
      lead += lead > 0 ? -item.attention() : item.attention();
    }
    packs[index] = std::move(halves[0]);
    packs.push_back(std::move(halves[1]));
    offer(index);
    offer(packs.size() - 1);
  }
}

bool is_level(double least, double mean, double most) {
  return std::max(most - mean, mean - least) <= level_tolerance * mean;
}

// Tries every way to share the bundles of two packs between them, in the order of a Gray code.
void level_pair(Pack& one, Pack& other, int64_t budget) {
  std::vector<Bundle> bundles;
  sort_largest_first(one);
  sort_largest_first(other);
  add_bundles(one, most_bundles - std::min(other.size(), most_bundles / 2), bundles);
  add_bundles(other, most_bundles - bundles.size(), bundles);
  int64_t cost = 0, all_cost = 0;
  for (const Bundle& bundle : bundles) all_cost += bundle.cost;
  double lead = -attention_of(one) - attention_of(other),
         best = std::abs(attention_of(one) - attention_of(other));
  uint32_t chosen = 0, best_chosen = 0;
  // The last bundle stays in the other pack, which halves the ways.
  for (uint32_t way = 1; bundles.size() > 1 && way < 1u << (bundles.size() - 1); ++way) {
    const int bit = std::countr_zero(way), sign = (chosen ^= 1u << bit) >> bit & 1 ? 1 : -1;
    const Bundle& bundle = bundles[static_cast<size_t>(bit)];
    cost += sign * bundle.cost;
    lead += 2 * sign * bundle.attention;
    if (std::max(cost, all_cost - cost) <= budget && std::abs(lead) < best)
      best = std::abs(lead), best_chosen = chosen;
  }
  if (!best_chosen) return;
  Pack shares[2];
  for (size_t i = 0; i < bundles.size(); ++i) {
    Pack& share = shares[best_chosen >> i & 1];
    share.insert(share.end(), bundles[i].items.begin(), bundles[i].items.end());
  }
  one = std::move(shares[0]);
  other = std::move(shares[1]);
}

void level_packs(std::span<Pack> packs, uint32_t budget) {
  const size_t count = packs.size();
  std::vector<std::pair<double, size_t>> sorted(count);
  for (size_t round = 0; round < level_rounds; ++round) {
    double mean = 0;
    for (size_t i = 0; i < count; ++i) {
      sorted[i] = {attention_of(packs[i]), i};
      mean += sorted[i].first / static_cast<double>(count);
    }
    std::ranges::sort(sorted);
    if (is_level(sorted.front().first, mean, sorted.back().first)) return;
    // Each of the lighter half meets one of the heavier, and in most rounds the one at the other end.
    for (size_t i = 0; i < count / 2; ++i) {
      const size_t partner = (i + (round % 2 ? round / 2 + 1 : 0)) % ((count + 1) / 2);
      const auto &light = sorted[i], &heavy = sorted[count - 1 - partner];
      if (!is_level(light.first, mean, heavy.first))
        level_pair(packs[light.second], packs[heavy.second], budget);
    }
  }
}

}  // namespace clipfeed::plan
