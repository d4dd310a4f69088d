// What the parsers read from, and how they refuse it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

namespace clipfeed {

using Bytes = std::vector<uint8_t>;
using ByteView = std::span<const uint8_t>;

// The bytes break their format, or one of our limits. The caller adds the file's name.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual uint64_t size() const = 0;
  // Cut short by the end of the source, so a size from a header allocates no more than really exists.
  virtual Bytes read(uint64_t offset, uint64_t size) = 0;
  // Throws unless it fills `out`.
  virtual void read_into(uint64_t offset, std::span<uint8_t> out) {
    const Bytes data = read(offset, out.size());
    if (data.size() != out.size()) throw FormatError("it is truncated");
    std::ranges::copy(data, out.begin());
  }
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(ByteView data) : data_(data) {}
  uint64_t size() const override { return data_.size(); }
  Bytes read(uint64_t offset, uint64_t size) override {
    if (offset >= data_.size()) return {};
    const ByteView part = data_.subspan(offset, std::min<uint64_t>(size, data_.size() - offset));
    return {part.begin(), part.end()};
  }

 private:
  ByteView data_;
};

}  // namespace clipfeed
