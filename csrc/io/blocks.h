// For a reader of many small pieces, where every read may be a request or a wait for the GIL.
#pragma once

#include <deque>

#include "io/byte_source.h"

namespace clipfeed {

// Reads the ranges that it is told to expect in one go each, and keeps the latest.
class Blocks final : public ByteSource {
 public:
  explicit Blocks(ByteSource& source) : source_(source) {}
  uint64_t size() const override { return source_.size(); }

  Bytes read(uint64_t offset, uint64_t size) override {
    Bytes out;
    for (ByteView part; out.size() < size && !(part = from(offset + out.size())).empty();) {
      part = part.first(std::min<uint64_t>(part.size(), size - out.size()));
      out.insert(out.end(), part.begin(), part.end());
    }
    return out;
  }

  // Some of the bytes from `offset` on; none only at the end. The view lasts until the next call.
  ByteView from(uint64_t offset) {
    if (offset >= size()) return {};
    uint64_t next = size();
    bool goes_on = false;
    for (const auto& [start, data] : kept_) {
      if (offset - start < data.size()) return ByteView(data).subspan(offset - start);
      if (start > offset) next = std::min(next, start);
      goes_on |= offset >= start && offset - start < data.size() + least;
    }
    ahead_ = goes_on ? std::min(2 * ahead_, most) : least;
    uint64_t length = ahead_;
    for (const auto& [start, end] : expected_) {
      if (start <= offset && offset < end)
        length = std::min(end - offset, most), ahead_ = std::max(least, length / 8);
    }
    if (kept_.size() == most_kept) kept_.pop_front();
    return kept_.emplace_back(offset, source_.read(offset, std::min(length, next - offset))).second;
  }

  void expect(uint64_t start, uint64_t length) {
    const uint64_t end = start + std::min(length, size());
    if (!expected_.empty() && start >= expected_.back().first &&
        start <= expected_.back().second + cheap_gap) {
      expected_.back().second = std::max(expected_.back().second, end);
    } else {
      expected_.emplace_back(start, end);
    }
  }
  void expect_nothing() { expected_.clear(); }

 private:
  // The gaps between a window's sound hold its pictures, which are usually wanted as well.
  static constexpr uint64_t least = 32 << 10, most = 16 << 20, cheap_gap = 1 << 20;
  static constexpr size_t most_kept = 6;

  ByteSource& source_;
  std::deque<std::pair<uint64_t, Bytes>> kept_;
  std::vector<std::pair<uint64_t, uint64_t>> expected_;
  uint64_t ahead_ = least;
};

}  // namespace clipfeed
