// Random numbers that are the same on every platform. Stored loader states rely on them: never change them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

namespace clipfeed::plan {

enum class Purpose : uint64_t {
  bucket,
  order,
  rotation,
  stand_in,
  visits,
  even,
  key,
  starts,
  packs,
  stretch
};

// SplitMix64, started from all that the draws may depend on.
class Random {
 public:
  Random(Purpose purpose, std::initializer_list<uint64_t> inputs) : state_(static_cast<uint64_t>(purpose)) {
    for (const uint64_t input : inputs) state_ = next() ^ input;
  }

  uint64_t next() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }

  uint64_t below(uint64_t bound) { return next() % bound; }  // bounds are below 2^32, so the bias is nil
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  template <class Item>
  void shuffle(std::span<Item> items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  uint64_t state_;
};

}  // namespace clipfeed::plan
