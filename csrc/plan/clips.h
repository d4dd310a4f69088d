// Numbers the clips of an epoch: by dataset, then by sample, then by window.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/batches.h"

namespace clipfeed::plan {

struct Dataset {
  std::span<const int32_t> bucket_of;  // a negative bucket leaves its sample out
  std::vector<Bucket> buckets;
  uint64_t visits = 0;             // in each epoch, of all its samples together
  std::span<const int32_t> tiles;  // the windows of a visit to each sample, unless its buckets say how many
};

struct Options {
  uint64_t seed = 0, epoch = 0;
  bool shuffle = true, sync_buckets = false;
  LastBatch last_batch = LastBatch::keep;
};

// Samples and buckets are numbered through all the datasets.
class Clips {
 public:
  Clips(const std::vector<Dataset>& datasets, const Options& options);

  size_t datasets() const { return first_sample_.size(); }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  uint32_t size() const { return first_clip_.back(); }

  // The clips of all visits to a sample lie in [first(sample), first(sample + 1)).
  uint32_t first(uint32_t sample) const { return first_clip_[sample]; }
  uint32_t sample_of(uint32_t clip) const;
  // The number that a sample of this bucket has in its own dataset.
  uint32_t own_number(uint32_t bucket, uint32_t sample) const;

  // The samples of a bucket, visited or not, and those of its whole dataset, which include them.
  std::span<const uint32_t> members(uint32_t bucket) const { return members(bucket, bucket + 1); }
  std::span<const uint32_t> dataset_members(uint32_t bucket) const;

 private:
  std::span<const uint32_t> members(uint32_t begin, uint32_t end) const;

  std::vector<Bucket> buckets_;
  std::vector<uint32_t> first_sample_, first_bucket_;  // by dataset
  std::vector<uint32_t> first_clip_{0};                // by sample
  std::vector<uint32_t> members_;                      // the samples, by bucket
  std::vector<size_t> bucket_starts_{0};
};

}  // namespace clipfeed::plan
