#include "plan/mix.h"

#include <stdexcept>

namespace clipfeed::plan {

std::vector<uint32_t> count_visits(std::span<const int32_t> bucket_of, uint64_t visits, uint64_t epoch,
                                   std::optional<Random> random) {
  if (visits > uint64_t{1} << 31) throw std::invalid_argument("an epoch holds at most 2^31 clips");
  std::vector<uint32_t> counts(bucket_of.size()), ring;
  for (uint32_t sample = 0; sample < bucket_of.size(); ++sample) {
    if (bucket_of[sample] >= 0) ring.push_back(sample);
  }
  if (ring.empty()) return counts;
  for (const uint32_t sample : ring) counts[sample] = static_cast<uint32_t>(visits / ring.size());
  const uint64_t more = visits % ring.size(), first = epoch % ring.size() * more;
  if (more && random) random->shuffle(std::span(ring));
  for (uint64_t i = 0; i < more; ++i) ++counts[ring[(first + i) % ring.size()]];
  return counts;
}

}  // namespace clipfeed::plan
