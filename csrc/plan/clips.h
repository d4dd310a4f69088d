// Numbers the clips of an epoch: by dataset, then by sample, then by window.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/batches.h"
#include "plan/packs.h"

namespace clipfeed::plan {

struct Dataset {
  std::span<const int32_t> bucket_of;  // a negative bucket leaves its sample out
  std::vector<Bucket> buckets;
  uint64_t visits = 0;             // in each epoch, of all its samples together
  std::span<const int32_t> tiles;  // the windows of a visit to each sample, unless its buckets say how many
  std::span<const int32_t> costs = {}, tokens = {};  // of a clip of each sample, if they are packed
};

struct Options {
  uint64_t seed = 0, epoch = 0;
  bool shuffle = true, sync_buckets = false;
  LastBatch last_batch = LastBatch::keep;
  uint32_t budget = 0;    // of a pack; 0: each batch holds one bucket
  uint64_t draws = 0;     // the epoch whose visits and packs it takes
  uint64_t steps = 0;     // that a whole epoch is brought to, if it can be; 0: as many as it needs
  bool is_trial = false;  // only its steps are counted
};

// The windows that have trained, under whichever plans. Samples are numbered through all the datasets.
struct Seen {
  std::vector<size_t> first{0};  // each sample's first place among the `windows`, and then the end
  std::vector<bool> windows;

  size_t count(size_t sample) const {
    return sample + 1 < first.size() ? first[sample + 1] - first[sample] : 0;
  }
  bool has(size_t sample, size_t window) const {
    return window < count(sample) && windows[first[sample] + window];
  }
};

// Samples and buckets are numbered through all the datasets.
class Clips {
 public:
  // With `listed`, no bucket is dealt from a deck.
  Clips(const std::vector<Dataset>& datasets, const Options& options, bool listed);

  size_t datasets() const { return first_sample_.size(); }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  size_t samples() const { return first_clip_.size() - 1; }
  uint32_t size() const { return first_clip_.back(); }

  // The clips of all visits to a sample lie in [first(sample), first(sample + 1)).
  uint32_t first(uint32_t sample) const { return first_clip_[sample]; }
  uint32_t sample_of(uint32_t clip) const;
  // The number that a sample of this bucket has in its own dataset.
  uint32_t own_number(uint32_t bucket, uint32_t sample) const;

  // These two are only for packs.
  uint32_t bucket_of(uint32_t sample) const { return packed_[sample].bucket; }
  std::vector<Item> items(const std::vector<bool>& seen) const;

  // The samples of a bucket, visited or not, and those of its whole dataset, which include them.
  std::span<const uint32_t> members(uint32_t bucket) const { return members(bucket, bucket + 1); }
  std::span<const uint32_t> dataset_members(uint32_t bucket) const;

 private:
  std::span<const uint32_t> members(uint32_t begin, uint32_t end) const;

  struct Packed {
    uint32_t bucket = 0, cost = 0, tokens = 0;
  };

  std::vector<Bucket> buckets_;
  std::vector<Packed> packed_;                         // by sample
  std::vector<uint32_t> first_sample_, first_bucket_;  // by dataset
  std::vector<uint32_t> first_clip_{0};                // by sample
  std::vector<uint32_t> members_;                      // the samples, by bucket
  std::vector<size_t> bucket_starts_{0};
};

}  // namespace clipfeed::plan
