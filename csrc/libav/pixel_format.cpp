#include "libav/pixel_format.h"

#include <algorithm>
#include <initializer_list>
#include <string>

namespace clipfeed::libav {

PixelFormat::PixelFormat(std::string_view name) {
  const auto starts = [&](std::initializer_list<std::string_view> heads) {
    return std::ranges::any_of(heads, [&](std::string_view head) { return name.starts_with(head); });
  };
  has_alpha = starts({"yuva", "gbrap", "ya", "rgba", "bgra", "argb", "abgr", "pal8"});
  is_grey = starts({"gray", "ya"});
  is_full_range = starts({"yuvj"});
  const bool is_little = name.ends_with("le"), is_big = name.ends_with("be");
  const std::string_view stem = name.substr(0, name.size() - (is_little || is_big ? 2 : 0));
  const std::string_view body = stem.substr(0, stem.find_last_not_of("0123456789") + 1),
                         digits = stem.substr(body.size());
  for (const int deep : {9, 10, 12, 14}) {
    if (digits == std::to_string(deep)) bits = deep;
  }
  if (digits == "16" || digits == "32" || digits == "48" || digits == "64") bits = 16;
  if (is_big) return;
  if (name == "rgb24") kind = rgb24;
  if (name == "rgba") kind = rgba;
  if (digits == "32") return;
  if (body == "gray") kind = grey;
  if (body == "gbrp" || body == "gbrap") kind = gbr;
  if (!starts({"yuv"}) || !body.ends_with("p")) return;
  const std::string_view sampling = body.substr(body.size() - 3, 2);
  kind = yuv;
  shift_x = sampling[0] == '4' ? 0 : sampling[0] == '2' ? 1 : 2;
  shift_y = sampling[1] != '0' ? 0 : sampling[0] == '1' ? 2 : 1;
}

size_t PixelFormat::row_bytes(int plane, int width) const {
  const int shift = plane ? shift_x : 0, each = kind == rgb24 ? 3 : kind == rgba ? 4 : bits > 8 ? 2 : 1;
  return static_cast<size_t>((width + (1 << shift) - 1) >> shift) * static_cast<size_t>(each);
}

int PixelFormat::rows(int plane, int height) const {
  const int shift = plane ? shift_y : 0;
  return (height + (1 << shift) - 1) >> shift;
}

}  // namespace clipfeed::libav
