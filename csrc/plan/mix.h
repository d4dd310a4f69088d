// Which samples of a dataset an epoch visits, and how several datasets take turns.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "plan/random.h"

namespace clipfeed::plan {

// How often the epoch visits each sample, if every epoch makes `visits` in all. The samples that have a
// bucket stand in a ring, in the order that `random` gives, and each epoch goes on where the one before
// stopped.
std::vector<uint32_t> count_visits(std::span<const int32_t> bucket_of, uint64_t visits, uint64_t epoch,
                                   std::optional<Random> random);

// Spaces the items of each dataset evenly over the whole, and keeps their order.
template <class Item, class DatasetOf>
void spread(std::vector<Item>& items, size_t datasets, DatasetOf dataset_of) {
  if (datasets < 2) return;
  std::vector<double> counts(datasets), taken(datasets);
  for (const Item& item : items) ++counts[dataset_of(item)];
  // An item lies (taken + 1/2) / count of the way through. A counting sort needs no finer steps than these.
  std::vector<uint32_t> places, starts(items.size() + 1);
  places.reserve(items.size());
  for (const Item& item : items) {
    const size_t dataset = dataset_of(item);
    const double way = (taken[dataset]++ + 0.5) / counts[dataset];
    ++starts[places.emplace_back(static_cast<uint32_t>(way * static_cast<double>(items.size()))) + 1];
  }
  for (size_t i = 1; i < starts.size(); ++i) starts[i] += starts[i - 1];
  std::vector<Item> spaced(items.size());
  for (size_t i = 0; i < items.size(); ++i) spaced[starts[places[i]]++] = items[i];
  items = std::move(spaced);
}

}  // namespace clipfeed::plan
