#include "rendition/timeline.h"

#include <bit>
#include <cmath>

#include "cache/checksum.h"
#include "media/cursor.h"
#include "media/limits.h"

namespace clipfeed::rendition {
namespace {

constexpr uint64_t magic = 0x636C6970'74696D31;  // "cliptim1"
constexpr uint64_t fixed_bytes = 32 + Timeline::identity_digits;

}  // namespace

std::optional<Timeline> Timeline::read(ByteSource& source, uint64_t frames) {
  if (!frames || frames > media::max_frames) return {};
  const Bytes data = source.read(0, fixed_bytes + 12 * frames);
  if (data.size() < fixed_bytes) return {};
  const ByteView body = ByteView(data).first(data.size() - 8);
  media::Cursor in(body);
  if (in.u64() != magic || media::Cursor(ByteView(data).last(8)).u64() != cache::checksum(body, 0)) return {};
  Timeline timeline;
  timeline.stamp = in.u64();
  const ByteView identity = in.take(identity_digits);
  timeline.identity.assign(identity.begin(), identity.end());
  const uint64_t count = in.u32(), keyframes = in.u32();
  if (count != frames || in.size() != 8 * count + 4 * keyframes) return {};
  timeline.times.resize(count);
  timeline.keyframes.resize(keyframes);
  for (double& time : timeline.times) time = std::bit_cast<double>(in.u64());
  for (uint32_t& frame : timeline.keyframes) frame = in.u32();

  const bool is_a_name = timeline.identity.find_first_not_of("0123456789abcdef") == std::string::npos;
  const bool finite = std::ranges::all_of(timeline.times, [](double time) { return std::isfinite(time); });
  const bool inside =
      std::ranges::is_sorted(timeline.keyframes) && (!keyframes || timeline.keyframes.back() < frames);
  if (!is_a_name || !finite || !inside) return {};
  return timeline;
}

Bytes Timeline::write() const {
  Bytes out;
  for (const uint64_t value : {magic, stamp}) media::append_number(out, value, 8);
  out.insert(out.end(), identity.begin(), identity.end());
  for (const size_t count : {times.size(), keyframes.size()}) media::append_number(out, count, 4);
  for (const double time : times) media::append_number(out, std::bit_cast<uint64_t>(time), 8);
  for (const uint32_t frame : keyframes) media::append_number(out, frame, 4);
  media::append_number(out, cache::checksum(out, 0), 8);
  return out;
}

}  // namespace clipfeed::rendition
