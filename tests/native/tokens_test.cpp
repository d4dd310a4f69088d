// Runs the token kernels under every instruction set of this processor and compares each with the portable
// one. Buffers have exactly the promised size, so that a sanitizer sees any overrun.
#include <cstdio>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tokens/exact_sampler.h"
#include "tokens/jsonl.h"
#include "tokens/uniform_sampler.h"

namespace {

using namespace clipfeed;
using namespace clipfeed::tokens;

int failures = 0;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("FAILED: %s, instruction set %d\n", what, static_cast<int>(active_isa()));
  ++failures;
}

template <typename Run>
void compare(const char* what, Run run) {
  set_active_isa(Isa::portable);
  const auto expected = run();
  for (const Isa isa : supported_isas()) {
    set_active_isa(isa);
    expect(run() == expected, what);
  }
}

// Requests of every short length, then a few long ones.
struct Batch {
  std::vector<int64_t> offsets{0};
  std::vector<Token> tokens;

  explicit Batch(int64_t longest) {
    for (int64_t length = 0; length < 40; ++length) offsets.push_back(offsets.back() + length);
    for (int64_t length = 85; length <= longest; length *= 3) offsets.push_back(offsets.back() + length);
    tokens.resize(offsets.back());
  }
  Requests requests() { return {tokens, offsets}; }
};

// The state of a std::mt19937 with this seed.
MersenneTwister::State seeded(uint32_t seed) {
  MersenneTwister::State state{seed};
  for (uint32_t i = 1; i < mt::state_words; ++i)
    state[i] = 1812433253 * (state[i - 1] ^ state[i - 1] >> 30) + i;
  state.back() = mt::state_words;
  return state;
}

void test_twister() {
  for (const Isa isa : supported_isas()) {
    set_active_isa(isa);
    MersenneTwister ours(seeded(1));
    std::mt19937 standard(1);
    bool same = true;
    for (size_t limit = 1; limit < 200; ++limit) {
      for (const uint32_t word : ours.take(limit)) same &= word == standard();
    }
    expect(same, "the twister equals std::mt19937");
  }
}

void test_find() {
  compare("find", [] {
    std::vector<size_t> found;
    for (Token count = 0; count < 40; ++count) {
      std::vector<Token> tokens(count);
      std::iota(tokens.begin(), tokens.end(), 0);
      for (Token id = 0; id <= count; ++id) found.push_back(kernels().find(tokens.data(), tokens.size(), id));
    }
    return found;
  });
}

void test_samplers(int64_t vocab_size) {
  compare("exact sampler", [&] {
    Batch batch(7000);
    ExactSampler sampler(seeded(2), vocab_size, {1});
    for (int round = 0; round < 7; ++round) sampler.fill(batch.requests());
    return std::pair(batch.tokens, sampler.state());
  });
  for (const size_t threads : {1, 3}) {
    compare("uniform sampler", [&] {
      Batch batch(600'000);
      const Token excluded[] = {0};
      const size_t used = active_isa() == Isa::portable ? 1 : threads;
      UniformSampler({vocab_size, excluded}, 3, 4, 20, used).fill(batch.requests());
      return batch.tokens;
    });
  }
}

void test_printing() {
  std::vector<Token> ids(six_digits + 20);
  std::iota(ids.begin(), ids.end(), 0);
  std::mt19937 generator(5);
  for (int i = 0; i < 5000; ++i) {
    const Token id = generator() % six_digits;
    ids.insert(ids.end() - 20, id >> generator() % 20);
  }
  const auto print = [](std::span<const Token> part) {
    std::vector<char> text(room_for_ids(part.size()));
    return std::string(text.data(), write_ids(part, text.data()));
  };
  compare("long ids after short ones", [&] { return print(ids); });
  compare("every short id", [&] { return print(std::span(ids).first(ids.size() - 20)); });
  for (size_t count = 0; count < 20; ++count) {
    for (const Token id : {0, 999'999, INT32_MIN}) {
      compare("short arrays", [&] { return print(std::vector(count, id)); });
    }
  }
}

void test_longest_line() {
  std::vector<Token> ids(9, INT32_MIN);
  const int64_t offsets[] = {0, 9}, longest[] = {INT64_MIN};
  const Lines lines{{ids, offsets}, INT64_MIN, longest, longest, "folder/"};
  std::vector<char> text(lines.room());
  expect(lines.write(text.data()) <= text.data() + text.size(), "the longest line fits its room");
}

}  // namespace

int main() {
  test_twister();
  test_find();
  for (const int64_t vocab_size : {2, 22, 277, 4096, 50257, 151643, 3 << 29}) test_samplers(vocab_size);
  test_printing();
  test_longest_line();
  std::printf("%zu instruction sets, %d failures\n", supported_isas().size(), failures);
  return failures != 0;
}
