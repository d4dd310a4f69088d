#include "plan/clips.h"

#include <algorithm>
#include <stdexcept>

#include "plan/mix.h"

namespace clipfeed::plan {
namespace {

constexpr uint64_t most_clips = uint64_t{1} << 31;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

}  // namespace

Clips::Clips(const std::vector<Dataset>& datasets, const Options& options, bool listed) {
  size_t samples = 0;
  for (const Dataset& dataset : datasets) samples += dataset.bucket_of.size();
  require(samples <= most_clips, "an epoch holds at most 2^31 clips");
  first_clip_.reserve(samples + 1);
  members_.reserve(samples);
  packed_.resize(options.budget ? samples : 0);
  for (const Dataset& dataset : datasets) {
    const auto number = static_cast<uint32_t>(first_sample_.size());
    const uint32_t base = first_sample_.emplace_back(static_cast<uint32_t>(first_clip_.size() - 1));
    first_bucket_.push_back(static_cast<uint32_t>(buckets_.size()));

    std::vector<size_t> next(dataset.buckets.size());  // first each bucket's size, then its next free place
    for (const int32_t bucket : dataset.bucket_of) {
      if (bucket >= 0) ++next.at(static_cast<size_t>(bucket));
    }
    for (size_t i = 0; i < next.size(); ++i) {
      Bucket& bucket = buckets_.emplace_back(dataset.buckets[i]);
      require(bucket.batch_size > 0 && bucket.windows > 0, "a batch size must be positive");
      require(bucket.order == Order::visits || dataset.tiles.size() == dataset.bucket_of.size(),
              "a sample lacks its tiles");
      bucket.dataset = number;
      if (listed && bucket.order == Order::singly) bucket.order = Order::visits;
      const size_t start = bucket_starts_.back();
      bucket_starts_.push_back(start + next[i]);
      next[i] = start;
    }
    members_.resize(bucket_starts_.back());
    require(!options.budget || (dataset.costs.size() == dataset.bucket_of.size() &&
                                dataset.tokens.size() == dataset.bucket_of.size()),
            "a sample lacks its cost");

    std::optional<Random> random;
    if (options.shuffle) random = Random(Purpose::visits, {options.seed, number});
    const auto visits = count_visits(dataset.bucket_of, dataset.visits, options.draws, random);
    for (uint32_t sample = 0; sample < visits.size(); ++sample) {
      uint64_t end = size();
      if (const int32_t own = dataset.bucket_of[sample]; own >= 0) {
        const Bucket& bucket = dataset.buckets[own];
        members_[next[own]++] = base + sample;
        if (options.budget) {
          packed_[base + sample] = {first_bucket_.back() + static_cast<uint32_t>(own),
                                    static_cast<uint32_t>(dataset.costs[sample]),
                                    static_cast<uint32_t>(dataset.tokens[sample])};
        }
        end += uint64_t{visits[sample]} *
               (bucket.order == Order::visits ? bucket.windows : std::max(1, dataset.tiles[sample]));
      }
      require(end <= most_clips, "an epoch holds at most 2^31 clips");
      first_clip_.push_back(static_cast<uint32_t>(end));
    }
  }
  first_bucket_.push_back(static_cast<uint32_t>(buckets_.size()));
}

std::vector<Item> Clips::items(const std::vector<bool>& seen) const {
  std::vector<Item> items;
  items.reserve(size());
  for (uint32_t sample = 0; sample < samples(); ++sample) {
    for (uint32_t clip = first(sample); clip < first(sample + 1); ++clip) {
      if (!seen[clip]) items.push_back({clip, packed_[sample].cost, packed_[sample].tokens});
    }
  }
  return items;
}

uint32_t Clips::sample_of(uint32_t clip) const {
  return static_cast<uint32_t>(std::ranges::upper_bound(first_clip_, clip) - first_clip_.begin() - 1);
}

uint32_t Clips::own_number(uint32_t bucket, uint32_t sample) const {
  return sample - first_sample_[buckets_[bucket].dataset];
}

std::span<const uint32_t> Clips::dataset_members(uint32_t bucket) const {
  const uint32_t dataset = buckets_[bucket].dataset;
  return members(first_bucket_[dataset], first_bucket_[dataset + 1]);
}

std::span<const uint32_t> Clips::members(uint32_t begin, uint32_t end) const {
  return std::span(members_).subspan(bucket_starts_[begin], bucket_starts_[end] - bucket_starts_[begin]);
}

}  // namespace clipfeed::plan
