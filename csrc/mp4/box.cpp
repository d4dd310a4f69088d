#include "mp4/box.h"

namespace clipfeed::mp4 {

std::optional<BoxHeader> parse_box_header(ByteView head, uint64_t room) {
  if (head.size() < 8) return {};
  Cursor in(head);
  BoxHeader header;
  header.size = in.u32();
  const ByteView type = in.take(4);
  header.type.assign(type.begin(), type.end());
  if (header.size == 0) {
    header.size = room;
  } else if (header.size == 1 && head.size() >= 16) {
    header.size = in.u64();
    header.header_size = 16;
  }
  if (header.size < header.header_size) return {};
  return header;
}

std::optional<Box> Box::find(std::string_view child) const {
  std::optional<Box> found;
  each_child([&](const Box& box) {
    if (!found && box.type == child) found = box;
  });
  return found;
}

Box Box::get(std::string_view child) const {
  if (auto found = find(child)) return *found;
  throw FormatError("its header is damaged: the " + type + " box has no " + std::string(child) + " box");
}

uint32_t FullBox::count(size_t entry_size) {
  const uint32_t entries = u32();
  if (entries > size() / entry_size)
    throw FormatError("its header is damaged: a table claims more entries than it holds");
  return entries;
}

}  // namespace clipfeed::mp4
