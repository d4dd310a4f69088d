#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>

#include "tokens/kernels.h"

namespace clipfeed::tokens {

// Requests laid end to end in one array: request i is tokens[offsets[i]] up to tokens[offsets[i + 1]].
class Requests {
 public:
  Requests(std::span<Token> tokens, std::span<const int64_t> offsets) : tokens_(tokens), offsets_(offsets) {
    if (offsets.empty() || offsets.front() != 0 || offsets.back() != std::ssize(tokens) ||
        !std::is_sorted(offsets.begin(), offsets.end())) {
      throw std::invalid_argument("offsets must rise from 0 to the number of tokens");
    }
  }

  size_t size() const { return offsets_.size() - 1; }
  std::span<Token> tokens() const { return tokens_; }
  std::span<Token> operator[](size_t i) const {
    return tokens_.subspan(offsets_[i], offsets_[i + 1] - offsets_[i]);
  }

 private:
  std::span<Token> tokens_;
  std::span<const int64_t> offsets_;
};

}  // namespace clipfeed::tokens
