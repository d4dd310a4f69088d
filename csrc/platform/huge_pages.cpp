#include "platform/huge_pages.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace clipfeed {

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  madvise(memory, bytes, MADV_HUGEPAGE);  // Only a hint: a refusal leaves ordinary pages.
#endif
}

}  // namespace clipfeed
