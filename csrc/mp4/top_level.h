// The boxes that a file consists of.
#pragma once

#include <set>

#include "media/limits.h"
#include "mp4/box.h"

namespace clipfeed::mp4 {

constexpr int max_boxes_between_indexes = 4096;
constexpr uint64_t small_fragment = 256 << 10;  // fetching it costs less than a request to skip it

// Walks the top level, reading only box headers.
class TopLevel {
 public:
  explicit TopLevel(ByteSource& source, uint64_t from = 0) : source_(source), end_(from) {}

  bool looks_like_mp4() {
    static const std::set<std::string> openers{"ftyp", "styp", "moov", "mdat",
                                               "free", "skip", "wide", "pnot"};
    const auto header = header_here();
    return header && openers.contains(header->type);
  }

  // The body of the next whole box of this type.
  std::optional<Bytes> next(std::string_view type, uint64_t before = UINT64_MAX) {
    for (int boxes = 0; end_ < std::min(before, source_.size()); ++boxes) {
      if (boxes > max_boxes_between_indexes) {
        throw FormatError("it has more than the limit of " + std::to_string(max_boxes_between_indexes) +
                          " boxes in a row without an index");
      }
      const auto header = header_here();
      if (!header || header->size > source_.size() - end_) {
        cut_short = true;
        break;
      }
      start = end_;
      end_ += header->size;
      holds_image |= header->type == "meta";
      if (header->type != type) continue;
      if (header->size > media::max_header_bytes) {
        throw FormatError("its index is past the limit of " + std::to_string(media::max_header_bytes) +
                          " bytes");
      }
      return source_.read(start + header->header_size, header->size - header->header_size);
    }
    return {};
  }

  uint64_t end() const { return end_; }

  uint64_t start = 0;  // of the box last returned
  bool cut_short = false;
  bool holds_image = false;

 private:
  std::optional<BoxHeader> header_here() {
    return parse_box_header(source_.read(end_, 16), source_.size() - end_);
  }

  ByteSource& source_;
  uint64_t end_;
};

}  // namespace clipfeed::mp4
