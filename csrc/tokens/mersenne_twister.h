// The generator behind Python's `random` module.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

#include "tokens/kernels.h"

namespace clipfeed::tokens {

class MersenneTwister {
 public:
  // As in random.getstate(): the block, then how many of its words are used up.
  using State = std::array<uint32_t, mt::state_words + 1>;

  explicit MersenneTwister(const State& state) : used_(state.back()) {
    if (used_ > mt::state_words) throw std::invalid_argument("the generator's position is past its block");
    std::copy_n(state.begin(), mt::state_words, block_);
    std::transform(block_, block_ + mt::state_words, words_, mt::temper);
  }

  State state() const {
    State saved;
    std::copy_n(block_, mt::state_words, saved.begin());
    saved.back() = static_cast<uint32_t>(used_);
    return saved;
  }

  // The next outputs: at least one and at most `limit`. Like Python, it refills only when it must.
  std::span<const uint32_t> take(size_t limit) {
    if (used_ == mt::state_words) {
      kernels().twist(block_, words_);
      used_ = 0;
    }
    const std::span<const uint32_t> taken(words_ + used_, std::min(limit, mt::state_words - used_));
    used_ += taken.size();
    return taken;
  }

  // random.random()
  double uniform() {
    const uint64_t high = take(1)[0] >> 5;
    const uint64_t low = take(1)[0] >> 6;
    return static_cast<double>(static_cast<int64_t>(high << 26 | low)) * 0x1p-53;
  }

 private:
  uint32_t block_[2 * mt::state_words]{};
  uint32_t words_[mt::state_words];
  size_t used_;
};

}  // namespace clipfeed::tokens
