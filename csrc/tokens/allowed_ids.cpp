#include "tokens/allowed_ids.h"

#include <algorithm>
#include <functional>
#include <stdexcept>

namespace clipfeed::tokens {

AllowedIds::AllowedIds(int64_t vocab_size, std::span<const Token> excluded)
    : size_(static_cast<uint32_t>(vocab_size - std::ssize(excluded))) {
  if (vocab_size <= std::ssize(excluded) || vocab_size > max_vocab_size) {
    throw std::invalid_argument("vocab_size is out of range");
  }
  if (std::adjacent_find(excluded.begin(), excluded.end(), std::greater_equal()) != excluded.end() ||
      (!excluded.empty() && (excluded.front() < 0 || excluded.back() >= vocab_size))) {
    throw std::invalid_argument("excluded ids must rise within the vocabulary");
  }
  for (size_t i = 0; i < excluded.size() && excluded[i] - i < size_; ++i) {
    gaps_.push_back(static_cast<Token>(excluded[i] - i));
  }
  if (gaps_.empty()) return;

  // With hundreds of pages for each gap, few ordinals need a search, yet the table stays small.
  while (size_ >> page_bits_ > 1024 * gaps_.size()) ++page_bits_;
  const int64_t page = int64_t{1} << page_bits_;
  size_t before = 0;
  for (int64_t first = 0; first < size_; first += page) {
    while (before < gaps_.size() && gaps_[before] <= first) ++before;
    const bool has_gap = before < gaps_.size() && gaps_[before] < first + page;
    pages_.push_back(has_gap ? varies : static_cast<Token>(before));
  }
}

Token AllowedIds::skipped(int64_t ordinal) const {
  return static_cast<Token>(std::upper_bound(gaps_.begin(), gaps_.end(), ordinal) - gaps_.begin());
}

void AllowedIds::look_up(std::span<const Token> ordinals, Token* ids) const {
  if (gaps_.empty()) {
    std::copy(ordinals.begin(), ordinals.end(), ids);
    return;
  }
  const Token* const pages = pages_.data();
  const int bits = page_bits_;
  for (const Token ordinal : ordinals) {
    const Token known = pages[ordinal >> bits];
    *ids++ = ordinal + (known == varies ? skipped(ordinal) : known);
  }
}

}  // namespace clipfeed::tokens
