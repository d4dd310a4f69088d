// Independent, uniform tokens. A key defines an endless stream of them, made of blocks that each have their
// own generators, so any thread can produce any part and the result never depends on who did.
#pragma once

#include <span>

#include "tokens/allowed_ids.h"
#include "tokens/requests.h"

namespace clipfeed::tokens {

class UniformSampler {
 public:
  UniformSampler(AllowedIds allowed, uint64_t key, uint64_t prefix_key, size_t prefix_length, size_t threads);

  // Continues the stream, so several calls give what one call would.
  void fill(const Requests& requests);

 private:
  void read_stream(uint64_t key, uint64_t position, std::span<Token> out) const;
  void share_prefix(const Requests& requests) const;

  AllowedIds allowed_;
  uint64_t key_, prefix_key_;
  size_t prefix_length_, threads_;
  uint64_t position_ = 0;
};

}  // namespace clipfeed::tokens
