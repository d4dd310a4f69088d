// For a walk from header to header, where every read may be a request.
#pragma once

#include "io/byte_source.h"

namespace clipfeed {

// Reads more at a time while headers lie within `cheap_gap` of each other, and little after a larger gap.
class ReadAhead final : public ByteSource {
 public:
  ReadAhead(ByteSource& source, uint64_t cheap_gap) : source_(source), cheap_gap_(cheap_gap) {}
  uint64_t size() const override { return source_.size(); }
  Bytes read(uint64_t offset, uint64_t size) override {
    const ByteView part = view(offset, size);
    return {part.begin(), part.end()};
  }

  // The view lasts until the next call, and is cut short by the end.
  ByteView view(uint64_t offset, uint64_t size) {
    const uint64_t end = start_ + buffer_.size();
    if (offset < start_ || offset > end || size > end - offset) {
      ahead_ = offset <= end + cheap_gap_ ? std::min(ahead_ * 2, most) : least;
      buffer_ = source_.read(offset, std::max(size, ahead_));
      start_ = offset;
    }
    const ByteView rest = ByteView(buffer_).subspan(offset - start_);
    return rest.first(std::min<uint64_t>(size, rest.size()));
  }

 private:
  // In a shard: a caption, its metadata and the next video's header.
  static constexpr uint64_t least = 8 << 10;
  static constexpr uint64_t most = 4 << 20;

  ByteSource& source_;
  uint64_t cheap_gap_;
  uint64_t ahead_ = least;
  uint64_t start_ = 0;
  Bytes buffer_;
};

}  // namespace clipfeed
