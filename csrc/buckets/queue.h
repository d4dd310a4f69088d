// First-in, first-out buckets that know which of them hold a whole batch, without looking at the others.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <iterator>
#include <stdexcept>
#include <vector>

namespace clipfeed {

template <class Sample>
class BucketQueue {
 public:
  BucketQueue(std::size_t buckets, std::size_t batch_size) : buckets_(buckets) { set_batch_size(batch_size); }

  std::size_t batch_size() const { return batch_size_; }
  std::size_t waiting() const { return waiting_; }
  std::size_t full_buckets() const { return full_.size(); }
  const std::deque<Sample>& bucket(std::size_t index) const { return buckets_.at(index); }

  void set_batch_size(std::size_t batch_size) {
    if (batch_size == 0) throw std::invalid_argument("batch_size must be at least 1");
    batch_size_ = batch_size;
    full_.clear();
    for (std::size_t index = 0; index < buckets_.size(); ++index) {
      if (buckets_[index].size() >= batch_size) full_.push_back(index);
    }
  }

  void push(std::size_t index, Sample sample) {
    auto& samples = buckets_.at(index);
    samples.push_back(std::move(sample));
    ++waiting_;
    if (samples.size() == batch_size_) full_.insert(place_in_full(index), index);
  }

  // The oldest batch of a full bucket. `number` counts only the full ones, in the order of the buckets.
  std::vector<Sample> pop_full(std::size_t number) { return pop(full_.at(number)); }

  // Up to a batch from the first bucket that holds anything; nothing once all are empty.
  std::vector<Sample> pop_leftovers() {
    for (std::size_t index = 0; index < buckets_.size(); ++index) {
      if (!buckets_[index].empty()) return pop(index);
    }
    return {};
  }

 private:
  auto place_in_full(std::size_t index) { return std::lower_bound(full_.begin(), full_.end(), index); }

  std::vector<Sample> pop(std::size_t index) {
    auto& samples = buckets_[index];
    const auto end = samples.begin() + static_cast<std::ptrdiff_t>(std::min(batch_size_, samples.size()));
    std::vector<Sample> batch(std::make_move_iterator(samples.begin()), std::make_move_iterator(end));
    samples.erase(samples.begin(), end);
    waiting_ -= batch.size();
    if (batch.size() == batch_size_ && samples.size() < batch_size_) full_.erase(place_in_full(index));
    return batch;
  }

  std::vector<std::deque<Sample>> buckets_;
  // Sorted. It stays short however many buckets there are, since callers push only while it is empty.
  std::vector<std::size_t> full_;
  std::size_t batch_size_ = 1;
  std::size_t waiting_ = 0;
};

}  // namespace clipfeed
