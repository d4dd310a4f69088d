// Writing boxes.
#pragma once

#include <initializer_list>
#include <string_view>

#include "media/cursor.h"

namespace clipfeed::mp4 {

inline Bytes words(const std::vector<uint32_t>& values) {
  Bytes out;
  for (const uint32_t value : values) media::append_number(out, value, 4);
  return out;
}

inline Bytes text(std::string_view characters) { return {characters.begin(), characters.end()}; }

inline Bytes box(std::string_view type, std::initializer_list<Bytes> parts) {
  size_t size = 8;
  for (const Bytes& part : parts) size += part.size();
  Bytes out = words({static_cast<uint32_t>(size)});
  media::append(out, text(type));
  for (const Bytes& part : parts) media::append(out, part);
  return out;
}

}  // namespace clipfeed::mp4
