#include "platform/isa.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

#if defined(CLIPFEED_X86) && !defined(__GNUC__)
#include <intrin.h>
#endif

namespace clipfeed {
namespace {

std::vector<Isa> detect() {
  std::vector<Isa> isas{Isa::portable};
#if defined(CLIPFEED_ARM)
  isas.push_back(Isa::neon);
#elif defined(CLIPFEED_X86) && defined(__GNUC__)
  if (__builtin_cpu_supports("avx2")) isas.push_back(Isa::avx2);
#elif defined(CLIPFEED_X86)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const bool system_saves_ymm = (basic[2] >> 27 & 1) && (_xgetbv(0) & 6) == 6;
  if (system_saves_ymm && (extended[1] >> 5 & 1)) isas.push_back(Isa::avx2);
#endif
  return isas;
}

std::atomic<Isa>& active() {
  static std::atomic<Isa> isa{supported_isas().back()};
  return isa;
}

}  // namespace

const std::vector<Isa>& supported_isas() {
  static const std::vector<Isa> isas = detect();
  return isas;
}

Isa active_isa() { return active().load(std::memory_order_relaxed); }

void set_active_isa(Isa isa) {
  const auto& isas = supported_isas();
  if (std::find(isas.begin(), isas.end(), isa) == isas.end()) {
    throw std::invalid_argument("this processor lacks that instruction set");
  }
  active().store(isa, std::memory_order_relaxed);
}

}  // namespace clipfeed
