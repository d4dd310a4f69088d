#include "platform/huge_pages.h"

#include <memory>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace clipfeed {

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  madvise(memory, bytes, MADV_HUGEPAGE);  // Only a hint: a refusal leaves ordinary pages.
#endif
}

void populate([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_POPULATE_WRITE
  constexpr std::size_t page = 4096;
  if (std::align(page, 2 * page, memory, bytes)) madvise(memory, bytes, MADV_POPULATE_WRITE);
#endif
}

}  // namespace clipfeed
