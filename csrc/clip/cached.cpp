#include "clip/cached.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "cache/checksum.h"
#include "media/cursor.h"
#include "media/limits.h"
#include "platform/isa.h"

#ifdef CLIPFEED_X86
#include <immintrin.h>
#endif

namespace clipfeed::clip {
namespace {

constexpr uint64_t magic = 0x636C6970'66726D32;  // "clipfrm2"
constexpr uint64_t fixed_bytes = 32;
constexpr uint32_t max_side = 1 << 16;

// Of the times, the keyframes, the frames' checksums and the header's own.
uint64_t listed_bytes(uint64_t frames, uint64_t keyframes) { return 16 * frames + 4 * keyframes + 8; }

constexpr size_t lanes = 8, row_bytes = 8 * lanes;
using Sums = std::array<uint64_t, 2 * lanes>;  // of each lane, and then of its running sums

Sums sum_rows(ByteView rows) {
  Sums sums{};
  for (size_t at = 0; at < rows.size(); at += row_bytes) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      uint64_t word;
      std::memcpy(&word, rows.data() + at + 8 * lane, 8);
      sums[lane] += word;
      sums[lanes + lane] += sums[lane];
    }
  }
  return sums;
}

#ifdef CLIPFEED_X86
CLIPFEED_AVX2 Sums sum_rows_avx2(ByteView rows) {
  __m256i sums[4] = {};
  for (size_t at = 0; at < rows.size(); at += row_bytes) {
    for (size_t half = 0; half < 2; ++half) {
      const auto* words = reinterpret_cast<const __m256i*>(rows.data() + at) + half;
      sums[half] = _mm256_add_epi64(sums[half], _mm256_loadu_si256(words));
      sums[2 + half] = _mm256_add_epi64(sums[2 + half], sums[half]);
    }
  }
  Sums out;
  std::memcpy(out.data(), sums, sizeof out);
  return out;
}
#endif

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
  const uint64_t listed = listed_bytes(frames, keyframes);
  if (keyframes > frames || source.size() != fixed_bytes + listed + 3 * width * height * frames) return {};
  video.size = {static_cast<int>(width), static_cast<int>(height)};
  const Bytes lists = source.read(fixed_bytes, listed);
  in = media::Cursor(lists);
  for (uint64_t i = 0; i < frames; ++i) video.times.push_back(std::bit_cast<double>(in.u64()));
  for (uint64_t i = 0; i < keyframes; ++i) video.keyframes.push_back(in.u32());
  for (uint64_t i = 0; i < frames; ++i) video.checksums.push_back(in.u64());
  if (!std::ranges::equal(ByteView(video.header()).last(8), in.rest())) return {};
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
  for (const uint64_t checksum : checksums) media::append_number(out, checksum, 8);
  media::append_number(out, cache::checksum(out, 0), 8);
  return out;
}

uint64_t CachedVideo::offset_of(size_t frame) const {
  return fixed_bytes + listed_bytes(times.size(), keyframes.size()) + frame * frame_bytes();
}

uint64_t frame_checksum(ByteView frame) {
  const ByteView rows = frame.first(frame.size() - frame.size() % row_bytes);
#ifdef CLIPFEED_X86
  const Sums sums = active_isa() == Isa::avx2 ? sum_rows_avx2(rows) : sum_rows(rows);
#else
  const Sums sums = sum_rows(rows);
#endif
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof sums>>(sums);
  return cache::checksum(frame.subspan(rows.size()), cache::checksum(bytes, 0));
}

}  // namespace clipfeed::clip
