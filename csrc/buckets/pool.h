// Keeps large buffers for reuse: faulting in fresh pages costs more than filling them.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <vector>

namespace clipfeed {

// Below this size the system's allocator recycles memory well enough.
inline constexpr std::size_t smallest_pooled_bytes = std::size_t{256} << 10;

// The pool has no lock, which a fork could copy while held: its callers take turns.
class BufferPool {
 public:
  struct Free {
    std::align_val_t alignment;
    void operator()(std::byte* memory) const { ::operator delete(memory, alignment); }
  };
  struct Block {
    std::unique_ptr<std::byte, Free> memory;
    std::size_t capacity;
  };

  explicit BufferPool(std::size_t idle_limit);

  // A block of at least `bytes`, with any contents. It is the caller's alone until given back.
  Block take(std::size_t bytes);

  // Keeps the block, and frees those idle the longest to stay within the limit.
  void give_back(Block block) noexcept;

  std::size_t idle_bytes() const { return idle_bytes_; }

 private:
  std::size_t idle_limit_;
  std::size_t idle_bytes_ = 0;
  std::vector<Block> idle_;  // Oldest first.
};

}  // namespace clipfeed
