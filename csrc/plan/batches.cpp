#include "plan/batches.h"

#include <algorithm>
#include <map>
#include <queue>

namespace clipfeed::plan {

uint32_t Dealer::size(const Batch& batch) const {
  return last_batch == LastBatch::pad ? buckets[batch.bucket].batch_size : std::max(batch.count, 1u);
}

void Dealer::cut(uint32_t bucket, size_t begin, size_t end, std::vector<Batch>& batches) const {
  const size_t full = buckets[bucket].batch_size;
  for (; begin < end && (end - begin >= full || last_batch != LastBatch::drop); begin += full) {
    batches.push_back(
        {bucket, static_cast<uint32_t>(begin), static_cast<uint32_t>(std::min(full, end - begin))});
  }
}

size_t Dealer::shortfall(size_t batches, size_t clips) const {
  const size_t places = (batches + ranks - 1) / ranks * ranks;
  return places - std::min(places, clips);
}

void Dealer::deal(std::vector<Batch>& batches) const {
  if (last_batch == LastBatch::drop) batches.resize(batches.size() / ranks * ranks);
  sort_by_cost(batches, 0);
  const size_t wanted = (batches.size() + ranks - 1) / ranks * ranks;
  if (batches.size() == wanted) return;
  if (last_batch == LastBatch::keep) split_cheapest(batches, wanted);
  batches.resize(wanted, {batches.back().bucket, 0, 0});
}

void Dealer::sort_by_cost(std::vector<Batch>& batches, size_t from) const {
  std::stable_sort(batches.begin() + static_cast<ptrdiff_t>(from), batches.end(),
                   [&](const Batch& a, const Batch& b) { return cost(a) > cost(b); });
}

// Splits within as few of the last steps as have clips to spare, always where a piece costs most.
void Dealer::split_cheapest(std::vector<Batch>& batches, size_t wanted) const {
  const size_t missing = wanted - batches.size();
  std::priority_queue<std::pair<double, size_t>> by_cost;
  size_t tail = batches.size();
  for (size_t spare = 0; tail > 0 && (spare < missing || tail % ranks != 0);) {
    const Batch& batch = batches[--tail];
    spare += batch.count - 1;
    if (batch.count > 1) by_cost.emplace(cost(batch), tail);
  }

  std::map<size_t, uint32_t> pieces;
  for (size_t splits = 0; splits < missing && !by_cost.empty(); ++splits) {
    const size_t index = by_cost.top().second;
    by_cost.pop();
    const uint32_t count = ++pieces.try_emplace(index, 1u).first->second;
    if (count < batches[index].count) by_cost.emplace(cost(batches[index]) / count, index);
  }
  for (const auto& [index, count] : pieces) {
    for (uint32_t left = count; left > 1; --left) {
      Batch& rest = batches[index];
      const uint32_t share = rest.count / left;
      rest.count -= share;
      batches.push_back({rest.bucket, rest.begin + rest.count, share});
    }
  }
  if (!pieces.empty()) sort_by_cost(batches, tail);
}

}  // namespace clipfeed::plan
