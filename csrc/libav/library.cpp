#include "libav/library.h"

#include <string>

#include "io/byte_source.h"

namespace clipfeed::libav {

Library::Library(const std::function<uintptr_t(const char*)>& address_of) {
#define CLIPFEED_LINK(ours, theirs, Type) ours = reinterpret_cast<decltype(ours)>(address_of(#theirs));
  CLIPFEED_LIBAV_FUNCTIONS(CLIPFEED_LINK)
#undef CLIPFEED_LINK
  const std::pair release(codec_version() >> 16, util_version() >> 16);
  if (!std::ranges::count(known_releases, release)) throw UnknownRelease("an unknown release of FFmpeg");
}

void Library::check(int status) const {
  if (status >= 0) return;
  if (status == no_memory) throw NoMemory();
  char text[128] = {};
  describe_error(status, text, sizeof text);
  throw FormatError(std::string("it is damaged: FFmpeg reports '") + text + "'");
}

}  // namespace clipfeed::libav
