#include "buckets/stream.h"

#ifdef CLIPFEED_X86

#include <immintrin.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace clipfeed {
namespace {

constexpr std::size_t line_bytes = 64;
constexpr std::size_t page_bytes = 4096;
// The processor prefetches within each page, so reading several at once keeps more loads in flight.
constexpr std::size_t pages_at_once = 8;

CLIPFEED_AVX2 inline void stream_line(std::byte* out, const std::byte* source) {
  const auto* from = reinterpret_cast<const __m256i*>(source);
  auto* to = reinterpret_cast<__m256i*>(out);
  const __m256i low = _mm256_loadu_si256(from), high = _mm256_loadu_si256(from + 1);
  _mm256_stream_si256(to, low);
  _mm256_stream_si256(to + 1, high);
}

CLIPFEED_AVX2 void stream_lines(std::byte* out, const std::byte* source, std::size_t bytes) {
  constexpr std::size_t group_bytes = pages_at_once * page_bytes;
  // Groups start on a page of the source, or each lane would break off in the middle of one.
  const std::size_t to_next_page = page_bytes - reinterpret_cast<std::uintptr_t>(source) % page_bytes;
  std::size_t done = 0;
  for (; done < std::min(bytes, to_next_page % page_bytes); done += line_bytes)
    stream_line(out + done, source + done);
  for (; done + group_bytes <= bytes; done += group_bytes) {
    for (std::size_t line = done; line < done + page_bytes; line += line_bytes) {
      for (std::size_t page = 0; page < group_bytes; page += page_bytes) {
        stream_line(out + line + page, source + line + page);
      }
    }
  }
  for (; done < bytes; done += line_bytes) stream_line(out + done, source + done);
}

}  // namespace

void stream_bytes_avx2(std::byte* out, const std::byte* source, std::size_t bytes) {
  const std::size_t head =
      std::min(bytes, (line_bytes - reinterpret_cast<std::uintptr_t>(out) % line_bytes) % line_bytes);
  const std::size_t body = (bytes - head) / line_bytes * line_bytes;
  std::memcpy(out, source, head);
  stream_lines(out + head, source + head, body);
  std::memcpy(out + head + body, source + head + body, bytes - head - body);
}

void finish_streaming_avx2() { _mm_sfence(); }

}  // namespace clipfeed

#endif
