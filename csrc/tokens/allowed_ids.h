// The ids of a vocabulary that are not excluded, numbered from 0 in rising order.
#pragma once

#include <span>
#include <vector>

#include "tokens/kernels.h"

namespace clipfeed::tokens {

class AllowedIds {
 public:
  // `excluded` rises strictly, lies within the vocabulary and leaves at least one id.
  AllowedIds(int64_t vocab_size, std::span<const Token> excluded);

  uint32_t size() const { return size_; }

  // Writes the id that has each of these places among the allowed.
  void look_up(std::span<const Token> ordinals, Token* ids) const;

 private:
  static constexpr Token varies = -1;

  // How many excluded ids lie below the id of this ordinal.
  Token skipped(int64_t ordinal) const;

  uint32_t size_;
  std::vector<Token>
      gaps_;  // for each excluded id below the last allowed one, the next allowed one's ordinal
  int page_bits_ = 0;
  std::vector<Token> pages_;  // `skipped` for each run of 2^page_bits ordinals, or varies
};

}  // namespace clipfeed::tokens
