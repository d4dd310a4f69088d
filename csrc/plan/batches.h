// Makes a list of batches divide evenly among the ranks, with neighbours of like cost.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace clipfeed::plan {

enum class LastBatch { keep, pad, drop };

// What is shuffled: whole visits, runs of tiles, or each clip by itself.
enum class Order { visits, tiles, singly };

struct Bucket {
  uint32_t batch_size = 1;
  double cost = 1;       // of one clip
  uint32_t windows = 1;  // of a visit to a sample; or, if it is tiled, the most that are decoded in one pass
  Order order = Order::visits;
  uint32_t dataset = 0;
};

// `count` clips from `begin` in the plan's list. Whatever else its size calls for is repeats.
struct Batch {
  uint32_t bucket = 0, begin = 0, count = 0;
};

struct Dealer {
  const std::vector<Bucket>& buckets;
  LastBatch last_batch;
  uint32_t ranks;

  uint32_t size(const Batch& batch) const;
  double cost(const Batch& batch) const { return size(batch) * buckets[batch.bucket].cost; }

  // Appends the batches of one bucket's clips, which lie in [begin, end).
  void cut(uint32_t bucket, size_t begin, size_t end, std::vector<Batch>& batches) const;

  // How many repeats so many batches of so many clips need, to leave no rank empty-handed.
  size_t shortfall(size_t batches, size_t clips) const;

  // Afterwards every `ranks` batches in a row make one step. Batches of equal cost keep their order.
  void deal(std::vector<Batch>& batches) const;

 private:
  void sort_by_cost(std::vector<Batch>& batches, size_t from) const;
  void split_cheapest(std::vector<Batch>& batches, size_t wanted) const;
};

}  // namespace clipfeed::plan
