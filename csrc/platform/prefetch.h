#pragma once

namespace clipfeed {

// Starts loading the cache line at `address`, where the compiler has a way to say so.
inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

}  // namespace clipfeed
