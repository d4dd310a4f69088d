// Checks the bucket kernels against naive twins. Buffers have exact sizes, so sanitizers see any overrun.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "buckets/copy.h"
#include "buckets/pool.h"
#include "buckets/queue.h"
#include "platform/isa.h"

namespace {

using namespace clipfeed;

void check(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", claim);
  std::exit(1);
}

std::mt19937 generator(0);
std::size_t below(std::size_t limit) { return generator() % limit; }

struct Array {
  std::vector<std::byte> memory;
  StridedArray view;

  // Random contents, with the axes in random order if `shuffled`, and gaps between rows.
  Array(const std::vector<std::int64_t>& shape, std::int64_t item_bytes, bool shuffled) {
    view.item_bytes = item_bytes;
    view.ndim = shape.size();
    std::vector<std::size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), std::size_t{0});
    if (shuffled) std::shuffle(order.begin(), order.end(), generator);
    std::int64_t stride = item_bytes, extent = item_bytes;
    for (const std::size_t axis : order) {
      view.shape[axis] = shape[axis];
      view.strides[axis] = stride;
      extent += (shape[axis] - 1) * stride;
      stride *= shape[axis] + static_cast<std::int64_t>(below(2));
    }
    memory.resize(static_cast<std::size_t>(extent));
    for (std::byte& byte : memory) byte = static_cast<std::byte>(generator());
    view.data = memory.data();
  }

  std::vector<std::byte> items() const {
    std::vector<std::byte> bytes;
    for (std::int64_t n = 0; n < view.bytes() / view.item_bytes; ++n) {
      const std::byte* item = view.data;
      std::int64_t rest = n;
      for (std::size_t i = view.ndim; i-- > 0; rest /= view.shape[i])
        item += rest % view.shape[i] * view.strides[i];
      bytes.insert(bytes.end(), item, item + view.item_bytes);
    }
    return bytes;
  }
};

void check_copy(const std::vector<std::int64_t>& shape, std::int64_t item_bytes, bool shuffled) {
  const Array source(shape, item_bytes, shuffled), out(shape, item_bytes, shuffled);
  check(can_copy(out.view, source.view), "separate arrays can be copied");
  check(!can_copy(out.view, out.view), "overlapping arrays cannot");
  auto expected = source.items();
  const auto second = out.items();
  std::vector<std::byte> joined(2 * expected.size());
  join_arrays(joined.data(), std::array{source.view, out.view});
  copy_array(out.view, source.view);
  check(out.items() == expected, "a copy equals its source");
  expected.insert(expected.end(), second.begin(), second.end());
  check(joined == expected, "a join holds its parts in order");
}

void test_copies() {
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<std::int64_t> shape(below(StridedArray::max_ndim + 1));
    for (auto& size : shape) size = static_cast<std::int64_t>(1 + below(shape.size() < 3 ? 200 : 3));
    check_copy(shape, std::int64_t{1} << below(4), trial % 2 != 0);
  }
  check_copy({2100, 1031}, 1, false);  // Large enough to be streamed, and misaligned.
  check_copy({7, 50001}, 8, false);
}

void test_queue() {
  constexpr std::size_t bucket_count = 9, batch_size = 3;
  BucketQueue<int> queue(bucket_count, batch_size);
  std::vector<std::vector<int>> model(bucket_count);
  for (int sample = 0; sample < 5000; ++sample) {
    const std::size_t bucket = below(bucket_count);
    queue.push(bucket, sample);
    model[bucket].push_back(sample);
    std::vector<std::vector<int>*> full;
    for (auto& samples : model) {
      if (samples.size() >= batch_size) full.push_back(&samples);
    }
    check(queue.full_buckets() == full.size(), "the queue knows its full buckets");
    if (full.empty() || below(3) != 0) continue;
    const std::size_t number = below(full.size());
    auto& samples = *full[number];
    const std::vector<int> oldest(samples.begin(), samples.begin() + batch_size);
    check(queue.pop_full(number) == oldest, "a batch is its bucket's oldest samples");
    samples.erase(samples.begin(), samples.begin() + batch_size);
  }
  std::vector<int> left, expected;
  for (const auto& samples : model) expected.insert(expected.end(), samples.begin(), samples.end());
  while (queue.waiting() > 0) {
    for (const int sample : queue.pop_leftovers()) left.push_back(sample);
  }
  check(left == expected && queue.full_buckets() == 0, "leftovers come out bucket by bucket");
}

void test_pool() {
  constexpr std::size_t pool_limit = 16 * smallest_pooled_bytes;
  BufferPool pool(pool_limit);
  std::vector<BufferPool::Block> held;
  for (int trial = 0; trial < 300; ++trial) {
    const std::size_t bytes = 1 + below(pool_limit * 2 >> below(7));
    auto block = pool.take(bytes);
    std::memset(block.memory.get(), 1, bytes);
    for (const auto& other : held) check(other.memory != block.memory, "a block has one owner");
    held.push_back(std::move(block));
    for (; !held.empty() && below(2) == 0; held.pop_back()) pool.give_back(std::move(held.back()));
    check(pool.idle_bytes() <= pool_limit, "the pool stays within its limit");
  }
  pool.give_back(pool.take(pool_limit));
  check(pool.idle_bytes() == pool_limit, "a returned block displaces older ones");
  const auto reused = pool.take(pool_limit - 1);
  check(pool.idle_bytes() == 0, "an idle block is reused");
}

}  // namespace

int main() {
  for (const Isa isa : supported_isas()) {
    set_active_isa(isa);
    test_copies();
  }
  test_queue();
  test_pool();
}
