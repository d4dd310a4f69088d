// One epoch's batches for every rank: a pure function of the buckets, the options and what came before.
// A stored loader state names only a position in this plan, so changing its order takes a new state version.
#pragma once

#include "plan/batches.h"
#include "plan/random.h"

namespace clipfeed::plan {

struct Options {
  uint64_t seed = 0, epoch = 0;
  uint32_t windows = 1;  // for each sample
  bool shuffle = true, sync_buckets = false;
  LastBatch last_batch = LastBatch::keep;
};

struct Clip {
  uint32_t sample = 0, window = 0;
  bool repeat = false;
};

// A part of the epoch that is over: so many steps, on so many ranks.
using Segment = std::pair<uint32_t, uint64_t>;

class Epoch {
 public:
  // A negative bucket leaves its sample out.
  Epoch(std::span<const int32_t> bucket_of, std::vector<Bucket> buckets, Options options,
        const std::vector<Segment>& finished, uint32_t ranks);

  size_t steps() const { return steps_.size(); }
  uint32_t ranks() const { return ranks_; }
  const Batch& batch(size_t step, uint32_t rank) const { return batches_[batch_index(step, rank)]; }
  uint32_t size(const Batch& batch) const { return dealer().size(batch); }
  std::vector<Clip> clips(size_t step, uint32_t rank) const;

  // Samples to try in place of a bad one: up to `count` of its bucket, then up to `count` of the others.
  std::vector<uint32_t> stand_ins(size_t step, uint32_t rank, uint32_t slot, uint32_t count) const;

 private:
  // One batch for each rank, from `first`. A batch of whole samples serves a step for each window.
  struct Step {
    uint32_t first = 0, window = 0;
  };
  using LooseUnits = std::vector<std::vector<uint32_t>>;  // by bucket

  Dealer dealer() const { return {buckets_, options_.last_batch, ranks_}; }
  std::span<const uint32_t> members(size_t bucket) const;
  size_t batch_index(size_t step, uint32_t rank) const;

  void arrange(uint32_t ranks, Random random);
  void arrange_buckets(uint32_t begin, uint32_t end, Random& random, std::vector<Step>& rounds);
  void loosen(std::vector<Batch>& whole, uint32_t first_bucket, LooseUnits& loose) const;
  void add_rounds(std::vector<Batch>& batches, uint32_t windows, Random& random, std::vector<Step>& rounds);

  std::vector<Bucket> buckets_;
  Options options_;
  std::vector<uint32_t> members_;  // the samples, by bucket
  std::vector<size_t> bucket_starts_;
  std::vector<bool> seen_;  // by clip, which is sample * windows + window

  uint32_t ranks_ = 1;
  std::vector<uint32_t> units_;
  std::vector<Batch> batches_;
  std::vector<Step> steps_;
};

}  // namespace clipfeed::plan
