// The inner loops of sampling and printing tokens. Every instruction set gives the same results.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/isa.h"

namespace clipfeed::tokens {

using Token = int32_t;
inline constexpr int64_t max_vocab_size = int64_t{1} << 31;

// The parameters of MT19937.
namespace mt {
inline constexpr size_t state_words = 624, middle_word = 397;
inline constexpr uint32_t twist_matrix = 0x9908b0df, upper_bit = 0x80000000;
inline constexpr uint32_t temper_b = 0x9d2c5680, temper_c = 0xefc60000;

constexpr uint32_t temper(uint32_t y) {
  y ^= y >> 11;
  y ^= y << 7 & temper_b;
  y ^= y << 15 & temper_c;
  return y ^ y >> 18;
}
}  // namespace mt

// Eight xoshiro128++ generators side by side: words[i][lane] is word i of that lane's state.
struct Lanes {
  static constexpr size_t lane_count = 8;
  uint32_t words[4][lane_count];
};

// Lemire's method: the high half of word * bound is uniform below `bound` once the products whose low half
// is less than this are dropped.
constexpr uint32_t lowest_fair(uint32_t bound) { return (0 - bound) % bound; }

inline constexpr size_t room_per_id = 12;

// Ids below this, which is all that real vocabularies have, are printed without a branch on their length:
// six digits and the comma fill one word, which is shifted past its leading zeros and stored whole.
inline constexpr uint32_t six_digits = 1'000'000;

// How vector code drops the leading zeros of two such words. For ids of a + 1 and b + 1 digits, entry
// a + 6 * b lists the bytes to keep, and in its last place how many those are.
inline constexpr auto kept_bytes = [] {
  std::array<std::array<uint8_t, 16>, 6 * 6> table{};
  for (uint8_t pair = 0; pair < table.size(); ++pair) {
    auto& bytes = table[pair];
    for (int byte = 5 - pair % 6; byte < 7; ++byte) bytes[bytes[15]++] = static_cast<uint8_t>(byte);
    for (int byte = 13 - pair / 6; byte < 15; ++byte) bytes[bytes[15]++] = static_cast<uint8_t>(byte);
  }
  return table;
}();

struct Kernels {
  // Advances MT19937 by one block and writes the block's outputs to `words`. The state is the first half of
  // `state`; the second half receives a copy, which spares the recurrence its wrap-around.
  void (*twist)(uint32_t* state, uint32_t* words);

  // Writes each `word >> shift` that is below `bound`, in order, and returns how many there are.
  // `out` has room for `count`.
  size_t (*keep_below)(const uint32_t* words, size_t count, int shift, uint32_t bound, Token* out);

  // The index of the first `id`, or `count`.
  size_t (*find)(const Token* tokens, size_t count, Token id);

  // Writes `count` uniform numbers below `bound`. `out` has room for Lanes::lane_count more.
  void (*draw_below)(Lanes lanes, uint32_t bound, Token* out, size_t count);

  // Writes each id in decimal with a comma after it, and returns the end. `out` has room_per_id for each.
  char* (*print)(const Token* ids, size_t count, char* out);
};

extern const Kernels portable_kernels, avx2_kernels, neon_kernels;

// Those of the active instruction set.
const Kernels& kernels();

}  // namespace clipfeed::tokens
