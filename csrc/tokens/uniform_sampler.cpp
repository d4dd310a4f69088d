#include "tokens/uniform_sampler.h"

#include <future>
#include <utility>
#include <vector>

namespace clipfeed::tokens {
namespace {

constexpr size_t block_tokens = 4096;  // part of the stream's definition: a change alters every result
constexpr size_t tokens_worth_a_thread = 1 << 18;

// Each block takes its own stretch of the SplitMix64 sequence that starts at `key`.
Lanes seed_block(uint64_t key, uint64_t block) {
  Lanes lanes;
  uint64_t counter = block * 2 * Lanes::lane_count;
  for (size_t lane = 0; lane < Lanes::lane_count; ++lane) {
    for (size_t word = 0; word < 4; word += 2) {
      uint64_t z = key + ++counter * 0x9e3779b97f4a7c15;
      z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
      z = (z ^ z >> 27) * 0x94d049bb133111eb;
      z ^= z >> 31;
      lanes.words[word][lane] = static_cast<uint32_t>(z);
      lanes.words[word + 1][lane] = static_cast<uint32_t>(z >> 32);
    }
  }
  return lanes;
}

}  // namespace

UniformSampler::UniformSampler(AllowedIds allowed, uint64_t key, uint64_t prefix_key, size_t prefix_length,
                               size_t threads)
    : allowed_(std::move(allowed)),
      key_(key),
      prefix_key_(prefix_key),
      prefix_length_(prefix_length),
      threads_(threads) {}

void UniformSampler::fill(const Requests& requests) {
  const auto tokens = requests.tokens();
  const size_t parts = std::max<size_t>(1, std::min(threads_, tokens.size() / tokens_worth_a_thread));
  const auto fill_part = [&](size_t part) {
    const size_t begin = tokens.size() * part / parts, end = tokens.size() * (part + 1) / parts;
    read_stream(key_, position_ + begin, tokens.subspan(begin, end - begin));
  };
  std::vector<std::future<void>> others;
  for (size_t part = 1; part < parts; ++part)
    others.push_back(std::async(std::launch::async, fill_part, part));
  fill_part(0);
  for (auto& other : others) other.get();
  position_ += tokens.size();
  if (prefix_length_ > 0) share_prefix(requests);
}

void UniformSampler::read_stream(uint64_t key, uint64_t position, std::span<Token> out) const {
  Token ordinals[block_tokens + Lanes::lane_count];
  while (!out.empty()) {
    const size_t skip = position % block_tokens, count = std::min(out.size(), block_tokens - skip);
    kernels().draw_below(seed_block(key, position / block_tokens), allowed_.size(), ordinals, skip + count);
    allowed_.look_up({ordinals + skip, count}, out.data());
    position += count;
    out = out.subspan(count);
  }
}

void UniformSampler::share_prefix(const Requests& requests) const {
  size_t longest = 0;
  for (size_t i = 0; i < requests.size(); ++i) longest = std::max(longest, requests[i].size());
  std::vector<Token> prefix(std::min(prefix_length_, longest));
  read_stream(prefix_key_, 0, prefix);
  for (size_t i = 0; i < requests.size(); ++i) {
    std::copy_n(prefix.begin(), std::min(prefix.size(), requests[i].size()), requests[i].begin());
  }
}

}  // namespace clipfeed::tokens
