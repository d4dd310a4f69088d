#include "clip/cached.h"

#include <bit>
#include <cmath>

#include "media/cursor.h"
#include "media/limits.h"

namespace clipfeed::clip {
namespace {

constexpr uint64_t magic = 0x636C6970'66726D31;  // "clipfrm1"
constexpr uint64_t fixed_bytes = 32;
constexpr uint32_t max_side = 1 << 16;

}  // namespace

std::optional<CachedVideo> CachedVideo::read(ByteSource& source) {
  const Bytes fixed = source.read(0, fixed_bytes);
  media::Cursor in(fixed);
  if (fixed.size() < fixed_bytes || in.u64() != magic) return {};
  CachedVideo video;
  video.identity = in.u64();
  const uint64_t width = in.u32(), height = in.u32(), frames = in.u32(), keyframes = in.u32();
  if (!width || !height || width > max_side || height > max_side || !frames || frames > media::max_frames)
    return {};
  const uint64_t listed = 8 * frames + 4 * keyframes;
  if (keyframes > frames || source.size() != fixed_bytes + listed + 3 * width * height * frames) return {};
  video.size = {static_cast<int>(width), static_cast<int>(height)};
  const Bytes lists = source.read(fixed_bytes, listed);
  in = media::Cursor(lists);
  for (uint64_t i = 0; i < frames; ++i) video.times.push_back(std::bit_cast<double>(in.u64()));
  for (uint64_t i = 0; i < keyframes; ++i) video.keyframes.push_back(in.u32());
  const bool finite = std::ranges::all_of(video.times, [](double time) { return std::isfinite(time); });
  const bool inside =
      std::ranges::is_sorted(video.keyframes) && (!keyframes || video.keyframes.back() < frames);
  return finite && inside ? std::optional(std::move(video)) : std::nullopt;
}

Bytes CachedVideo::header() const {
  Bytes out;
  for (const uint64_t value : {magic, identity}) media::append_number(out, value, 8);
  for (const int side : size) media::append_number(out, static_cast<uint64_t>(side), 4);
  for (const size_t count : {times.size(), keyframes.size()}) media::append_number(out, count, 4);
  for (const double time : times) media::append_number(out, std::bit_cast<uint64_t>(time), 8);
  for (const uint32_t frame : keyframes) media::append_number(out, frame, 4);
  return out;
}

uint64_t CachedVideo::offset_of(size_t frame) const {
  return fixed_bytes + 8 * times.size() + 4 * keyframes.size() + frame * frame_bytes();
}

}  // namespace clipfeed::clip
