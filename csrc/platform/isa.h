// Vector code is chosen at run time, so one build runs on every processor of its architecture.
#pragma once

#include <vector>

#if defined(__x86_64__) || defined(_M_X64)
#define CLIPFEED_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define CLIPFEED_ARM 1
#endif

// Marks a function that uses AVX2. Compiling whole files with -mavx2 instead would let the linker pick
// their copies of shared inline functions for the portable code too.
#if defined(CLIPFEED_X86) && defined(__GNUC__)
#define CLIPFEED_AVX2 __attribute__((target("avx2")))
#else
#define CLIPFEED_AVX2
#endif

namespace clipfeed {

enum class Isa { portable, avx2, neon };

// What this processor runs, slowest first.
const std::vector<Isa>& supported_isas();

// The instruction set that kernels use: the fastest, unless a test chose another.
Isa active_isa();
void set_active_isa(Isa isa);

#if defined(CLIPFEED_X86) && defined(__GNUC__)
// Runs plain loops as the compiler vectorises them for the active instruction set.
template <class Loops>
void vectorised(const Loops& loops) {
  const auto with_avx2 = [&]() __attribute__((target("avx2"), flatten)) { loops(); };
  active_isa() == Isa::avx2 ? with_avx2() : loops();
}
#else
template <class Loops>
void vectorised(const Loops& loops) {
  loops();
}
#endif

}  // namespace clipfeed
