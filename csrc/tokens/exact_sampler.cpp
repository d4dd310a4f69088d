// Python draws below n by taking the top n.bit_length() bits of one word after another until they are less
// than n. A word gives at most one token, so taking as many words as tokens are missing never takes too many,
// and the generator ends where Python's would.
#include "tokens/exact_sampler.h"

#include <bit>
#include <numeric>
#include <utility>

namespace clipfeed::tokens {
namespace {

// The largest population for which random.sample shuffles a list instead of remembering a set.
uint64_t largest_pool(size_t length) {
  if (length <= 5) return 21;
  uint64_t table = 4;
  while (table < 3 * uint64_t{length}) table *= 4;
  return 21 + table;
}

}  // namespace

ExactSampler::ExactSampler(const MersenneTwister::State& state, int64_t vocab_size, std::vector<Token> eos)
    : generator_(state), vocab_size_(static_cast<uint32_t>(vocab_size)), eos_(std::move(eos)) {
  if (vocab_size < 2 || vocab_size > max_vocab_size)
    throw std::invalid_argument("vocab_size is out of range");
}

void ExactSampler::fill(const Requests& requests) {
  for (size_t i = 0; i < requests.size(); ++i) {
    const auto request = requests[i];
    if (request.size() >= vocab_size_) {
      choose(request);
    } else if (vocab_size_ <= largest_pool(request.size())) {
      sample_from_pool(request);
    } else {
      sample_by_rejection(request);
    }
    replace_eos(request);
  }
}

void ExactSampler::sample_from_pool(std::span<Token> out) {
  // First the positions, without a branch on each word, which would be mispredicted up to half the time.
  for (uint32_t filled = 0; filled < out.size();) {
    const uint32_t left = vocab_size_ - filled;
    const int shift = std::countl_zero(left);
    const size_t same_shift = left - std::bit_floor(left) + 1;
    for (const uint32_t word : generator_.take(std::min(out.size() - filled, same_shift))) {
      out[filled] = static_cast<Token>(word >> shift);
      filled += word >> shift < vocab_size_ - filled;
    }
  }
  pool_.resize(vocab_size_);
  std::iota(pool_.begin(), pool_.end(), 0);
  size_t last = vocab_size_;
  for (Token& slot : out) slot = std::exchange(pool_[slot], Token{pool_[--last]});
}

void ExactSampler::sample_by_rejection(std::span<Token> out) {
  if (stamp_ == UINT8_MAX) {
    stamps_.reset(static_cast<uint8_t*>(std::calloc(vocab_size_, 1)));
    if (!stamps_) throw std::bad_alloc();
    stamp_ = 0;
  }
  const uint8_t stamp = ++stamp_;
  uint8_t* const stamps = stamps_.get();
  const int shift = std::countl_zero(vocab_size_);
  Token candidates[mt::state_words];
  for (size_t filled = 0; filled < out.size();) {
    const auto words = generator_.take(out.size() - filled);
    const size_t count = kernels().keep_below(words.data(), words.size(), shift, vocab_size_, candidates);
    for (const Token id : std::span(candidates, count)) {
      out[filled] = id;
      filled += std::exchange(stamps[id], stamp) < stamp;
    }
  }
}

void ExactSampler::choose(std::span<Token> out) {
  const double size = vocab_size_;
  for (Token& token : out) token = static_cast<Token>(generator_.uniform() * size);
}

void ExactSampler::replace_eos(std::span<Token> request) const {
  const auto find = [&](Token id, size_t from) {
    return from + kernels().find(request.data() + from, request.size() - from, id);
  };
  const auto absent = [&](Token id) { return find(id, 0) == request.size(); };
  if (eos_.empty() || std::any_of(eos_.begin() + 1, eos_.end(), absent)) return;
  for (size_t i = find(eos_[0], 0); i < request.size(); i = find(eos_[0], i + 1)) {
    request[i] = static_cast<Token>((static_cast<uint32_t>(eos_[0]) + 1) % vocab_size_);
  }
}

}  // namespace clipfeed::tokens
