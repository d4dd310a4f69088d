// Draws the very tokens that Python's random.sample and random.choices draw from range(vocab_size).
#pragma once

#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "tokens/mersenne_twister.h"
#include "tokens/requests.h"

namespace clipfeed::tokens {

class ExactSampler {
 public:
  // A request that holds all of `eos` has the first of them replaced by the next id.
  ExactSampler(const MersenneTwister::State& state, int64_t vocab_size, std::vector<Token> eos);

  void fill(const Requests& requests);
  MersenneTwister::State state() const { return generator_.state(); }

 private:
  void sample_from_pool(std::span<Token> out);
  void sample_by_rejection(std::span<Token> out);
  void choose(std::span<Token> out);
  void replace_eos(std::span<Token> request) const;

  MersenneTwister generator_;
  uint32_t vocab_size_;
  std::vector<Token> eos_;
  std::vector<Token> pool_;
  // For each id, the stamp of the last request that drew it. From calloc, so that a huge vocabulary costs
  // only the pages that are used.
  std::unique_ptr<uint8_t[], void (*)(void*)> stamps_{nullptr, std::free};
  uint8_t stamp_ = UINT8_MAX;
};

}  // namespace clipfeed::tokens
