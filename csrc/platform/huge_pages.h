#pragma once

#include <cstddef>

namespace clipfeed {

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

// Asks the system, where it can be asked, to back page-aligned memory with huge pages: they take far
// fewer faults to touch and fewer TLB misses to fill.
void prefer_huge_pages(void* memory, std::size_t bytes);

// Maps the whole pages of a range that is about to be written, where the system can do so in one call.
void populate(void* memory, std::size_t bytes);

}  // namespace clipfeed
