// Non-temporal stores: they write whole cache lines to memory without reading them first.
#pragma once

#include <cstddef>

#include "platform/isa.h"

namespace clipfeed {

#ifdef CLIPFEED_X86
// As memcpy, but other threads are sure to see the bytes only after finish_streaming_avx2.
void stream_bytes_avx2(std::byte* out, const std::byte* source, std::size_t bytes);
void finish_streaming_avx2();
#endif

}  // namespace clipfeed
