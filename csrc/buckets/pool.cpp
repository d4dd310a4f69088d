#include "buckets/pool.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "platform/huge_pages.h"

namespace clipfeed {
namespace {

constexpr std::size_t cache_line_bytes = 64;

BufferPool::Block allocate(std::size_t capacity) {
  const bool huge = capacity >= huge_page_bytes;
  const std::align_val_t alignment{huge ? huge_page_bytes : cache_line_bytes};
  auto* memory = static_cast<std::byte*>(::operator new(capacity, alignment));
  if (huge) prefer_huge_pages(memory, capacity);
  return {{memory, BufferPool::Free{alignment}}, capacity};
}

}  // namespace

BufferPool::BufferPool(std::size_t idle_limit) : idle_limit_(idle_limit) {
  idle_.reserve(idle_limit / smallest_pooled_bytes);  // So that give_back never allocates.
}

BufferPool::Block BufferPool::take(std::size_t bytes) {
  if (bytes > std::numeric_limits<std::size_t>::max() / 2) throw std::bad_alloc();
  if (bytes > idle_limit_) return allocate(bytes);

  // Powers of two let batches of many shapes share few blocks. Pages never touched cost nothing.
  const std::size_t capacity = std::bit_ceil(std::max(bytes, smallest_pooled_bytes));
  const auto newest = std::find_if(idle_.rbegin(), idle_.rend(),
                                   [&](const Block& block) { return block.capacity == capacity; });
  if (newest == idle_.rend()) return allocate(capacity);
  Block block = std::move(*newest);
  idle_.erase(std::next(newest).base());
  idle_bytes_ -= capacity;
  return block;
}

void BufferPool::give_back(Block block) noexcept {
  if (block.capacity > idle_limit_) return;
  idle_bytes_ += block.capacity;
  auto kept = idle_.begin();
  for (; idle_bytes_ > idle_limit_; ++kept) idle_bytes_ -= kept->capacity;
  idle_.erase(idle_.begin(), kept);
  idle_.push_back(std::move(block));
}

}  // namespace clipfeed
