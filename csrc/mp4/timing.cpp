#include "mp4/timing.h"

#include <cmath>
#include <utility>

#include "media/limits.h"

namespace clipfeed::mp4 {

uint32_t after_dates(FullBox& header) {
  header.time();
  header.time();
  return header.u32();
}

std::vector<media::Edit> read_edits(const Box& trak, double ticks_per_movie_tick) {
  const auto edts = trak.find("edts");
  const auto elst = edts ? edts->find("elst") : std::nullopt;
  if (!elst) return {};
  std::vector<media::Edit> edits;
  FullBox in(*elst);
  double elapsed = 0;
  for (uint32_t left = in.count(in.version == 1 ? 20 : 12); left > 0; --left) {
    const double length = static_cast<double>(in.time()) * ticks_per_movie_tick;
    const int64_t begin = in.version == 1 ? static_cast<int64_t>(in.u64()) : in.i32();
    in.u32();
    const double start = std::exchange(elapsed, elapsed + length);
    if (begin < 0 || begin > media::max_timestamp) continue;  // a pause
    const bool bounded = length > 0 && length < static_cast<double>(media::max_timestamp);
    edits.push_back(
        {begin, bounded ? begin + std::llround(length) : INT64_MAX, start - static_cast<double>(begin)});
  }
  return edits;
}

}  // namespace clipfeed::mp4
