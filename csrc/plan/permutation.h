// A shuffle of the numbers below a bound that stores none of them. Stored states rely on it: never change it.
#pragma once

#include <bit>
#include <cstdint>

#include "plan/random.h"

namespace clipfeed::plan {

// A Feistel network shuffles the next power of four. Applying it until the result is below `size` leaves a
// shuffle of those numbers, and takes fewer than four tries on average.
inline uint32_t permuted(uint32_t number, uint32_t size, uint64_t key) {
  constexpr uint64_t rounds = 12;  // halves of a few bits need this many to mix well
  const auto bits = (std::bit_width(size) + 1) / 2;
  const uint32_t mask = (1u << bits) - 1;
  do {
    uint32_t high = number >> bits, low = number & mask;
    for (uint64_t round = 0; round < rounds; ++round) {
      high ^= static_cast<uint32_t>(Random(Purpose::starts, {key, round << 32 | low}).next()) & mask;
      std::swap(high, low);
    }
    number = high << bits | low;
  } while (number >= size);
  return number;
}

}  // namespace clipfeed::plan
