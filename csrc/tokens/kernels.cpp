#include "tokens/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

namespace clipfeed::tokens {
namespace {

void twist(uint32_t* state, uint32_t* words) {
  for (size_t i = 0; i < mt::state_words; ++i) {
    const uint32_t y = (state[i] & mt::upper_bit) | (state[i + 1] & ~mt::upper_bit);
    state[i + mt::state_words] = state[i + mt::middle_word] ^ y >> 1 ^ ((0 - (y & 1)) & mt::twist_matrix);
  }
  std::copy_n(state + mt::state_words, mt::state_words, state);
  std::transform(state, state + mt::state_words, words, mt::temper);
}

size_t keep_below(const uint32_t* words, size_t count, int shift, uint32_t bound, Token* out) {
  size_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t value = words[i] >> shift;
    out[kept] = static_cast<Token>(value);
    kept += value < bound;
  }
  return kept;
}

size_t find(const Token* tokens, size_t count, Token id) {
  return std::find(tokens, tokens + count, id) - tokens;
}

void draw_below(Lanes lanes, uint32_t bound, Token* out, size_t count) {
  auto& [a, b, c, d] = lanes.words;
  const uint32_t fair = lowest_fair(bound);
  for (size_t kept = 0; kept < count;) {
    uint32_t words[Lanes::lane_count];
    for (size_t i = 0; i < Lanes::lane_count; ++i) {
      words[i] = std::rotl(a[i] + d[i], 7) + a[i];
      const uint32_t carry = b[i] << 9;
      c[i] ^= a[i];
      d[i] ^= b[i];
      b[i] ^= c[i];
      a[i] ^= d[i];
      c[i] ^= carry;
      d[i] = std::rotl(d[i], 11);
    }
    for (const uint64_t word : words) {
      const uint64_t product = word * bound;
      out[kept] = static_cast<Token>(product >> 32);
      kept += static_cast<uint32_t>(product) >= fair;
    }
  }
}

// The three digits of each number below 1000, one in each byte, the first lowest.
constexpr auto digit_table = [] {
  std::array<uint32_t, 1000> table{};
  for (uint32_t n = 0; n < table.size(); ++n) table[n] = n / 100 | n / 10 % 10 << 8 | n % 10 << 16;
  return table;
}();

char* print(const Token* ids, size_t count, char* out) {
  static_assert(std::endian::native == std::endian::little);
  for (size_t i = 0; i < count; ++i) {
    const auto id = static_cast<uint32_t>(ids[i]);
    if (id < six_digits) [[likely]] {
      const uint64_t digits = digit_table[id / 1000] | uint64_t{digit_table[id % 1000]} << 24;
      const int zeros = std::countr_zero(digits | uint64_t{1} << 40) / 8;
      const uint64_t text = (digits | 0x2c'303030'303030) >> 8 * zeros;  // "000000,"
      std::memcpy(out, &text, sizeof text);
      out += 7 - zeros;
    } else {
      out = std::to_chars(out, out + room_per_id - 1, ids[i]).ptr;
      *out++ = ',';
    }
  }
  return out;
}

}  // namespace

const Kernels portable_kernels{twist, keep_below, find, draw_below, print};

const Kernels& kernels() {
#if defined(CLIPFEED_X86)
  if (active_isa() == Isa::avx2) return avx2_kernels;
#elif defined(CLIPFEED_ARM)
  if (active_isa() == Isa::neon) return neon_kernels;
#endif
  return portable_kernels;
}

}  // namespace clipfeed::tokens
