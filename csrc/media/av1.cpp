#include "media/av1.h"

#include "media/cursor.h"

namespace clipfeed::media {
namespace {

// The types of open bitstream units (OBUs), and of frames.
constexpr int sequence_header = 1, frame_header = 3, tile_group = 4, whole_frame = 6, repeated_header = 7;
constexpr int delimiter = 2, metadata = 5, filler = 15;
constexpr uint32_t key_frame = 0, inter_frame = 1;

uint64_t read_size(Cursor& in) {
  uint64_t size = 0;
  for (int shift = 0; shift < 56; shift += 7) {
    const uint8_t byte = in.u8();
    size |= static_cast<uint64_t>(byte & 127) << shift;
    if (byte < 128) break;
  }
  return size;
}

}  // namespace

CodedFrames Av1Parser::frames(ByteView temporal_unit) {
  std::vector<CodedFrame> found;
  for (Cursor in(temporal_unit); in.size() > 0;) {
    const size_t start = temporal_unit.size() - in.size();
    const uint8_t header = in.u8();
    if (header & 0x84) return {};  // it is damaged, or belongs to a layer
    const int type = header >> 3;
    const BitReader payload(in.take(header & 2 ? read_size(in) : in.size()), BitReader::unescaped);
    const size_t end = temporal_unit.size() - in.size();
    CodedFrame frame{.bytes = {start, end - start}};
    if (type == sequence_header) {
      if (!(fields_ = read_sequence(payload))) return {};
      frame.always_needed = true;
      found.push_back(frame);
    } else if (type == frame_header || type == whole_frame) {
      if (!fields_ || !read_frame(payload, frame)) return {};
      found.push_back(frame);
    } else if ((type == tile_group || type == repeated_header) && !found.empty()) {
      found.back().bytes.size = end - found.back().bytes.offset;
    } else if (type != delimiter && type != metadata && type != filler) {  // these change no pixel
      return {};
    }
  }
  return found;
}

// Section 5.5.1 of the specification.
std::optional<Av1Parser::Fields> Av1Parser::read_sequence(BitReader in) {
  in.bits(4);
  if (in.flag()) return {};  // a still picture's short header
  if (in.flag()) {           // timing
    in.bits(64);
    if (in.flag()) in.unsigned_golomb();
    if (in.flag()) return {};  // a decoder model
  }
  const bool has_delays = in.flag();
  if (in.bits(5) != 0 || in.bits(12) != 0) return {};  // several operating points, or layers
  if (in.bits(5) > 7) in.flag();                       // the level and tier
  if (has_delays && in.flag()) in.bits(4);
  const auto width_bits = static_cast<int>(in.bits(4)) + 1, height_bits = static_cast<int>(in.bits(4)) + 1;
  in.bits(width_bits + height_bits);
  if (in.flag()) return {};  // frame numbers, whose gaps a decoder checks
  in.bits(7);
  Fields fields;
  const bool has_order_hints = in.flag();
  if (has_order_hints) in.bits(2);
  if (!in.flag()) fields.screen_content = in.flag();
  if (fields.screen_content && !in.flag()) fields.integer_vectors = in.flag();
  if (has_order_hints) fields.order_hint_bits = static_cast<int>(in.bits(3)) + 1;
  return fields;
}

// Section 5.9.2. Returns false in case of doubt.
bool Av1Parser::read_frame(BitReader in, CodedFrame& frame) const {
  if (in.flag()) {  // it shows a slot's picture
    frame.shown = true;
    frame.reads = static_cast<uint8_t>(1 << in.bits(3));
    return true;
  }
  const uint32_t type = in.bits(2);
  frame.shown = in.flag();
  if (type == key_frame && frame.shown) {
    frame.refreshes = 0xFF;
    return true;
  }
  if (type != inter_frame) return false;  // showing a hidden keyframe would refresh every slot
  if (!frame.shown) in.flag();
  if (in.flag()) return false;  // error-resilient frames check the order hints of all slots
  in.flag();
  const bool screen_content =
      fields_->screen_content == Fields::in_each_frame ? in.flag() : fields_->screen_content;
  if (screen_content && fields_->integer_vectors == Fields::in_each_frame) in.flag();
  in.bits(1 + fields_->order_hint_bits +
          3);  // whether it has a size, its order hint, and its primary reference
  frame.refreshes = static_cast<uint8_t>(in.bits(8));
  if (fields_->order_hint_bits && in.flag()) {  // its references follow from the order hints of all slots
    frame.reads = 0xFF;
    return true;
  }
  for (int i = 0; i < 7; ++i) frame.reads |= static_cast<uint8_t>(1 << in.bits(3));
  return true;
}

}  // namespace clipfeed::media
