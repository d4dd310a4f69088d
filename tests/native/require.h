// An assertion that no build turns off. It aborts, which is how a fuzzer learns of a failure.
#pragma once

#include <cstdio>
#include <cstdlib>

inline void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", claim);
  std::abort();
}
