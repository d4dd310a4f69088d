#pragma once

namespace clipfeed {

// Starts loading the cache line at `address`, where the compiler has a way to say so.
inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

// The same for a line that is needed later, and should not crowd the fastest cache meanwhile.
inline void prefetch_for_later([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address, 0, 2);
#endif
}

}  // namespace clipfeed
