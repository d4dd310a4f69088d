// Any bytes are refused, or read as a track whose windows can be planned and written.
#include "clip/sample.h"
#include "fuzz/windows.h"
#include "mp4/reader.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace clipfeed;
  MemorySource source({data, size});
  const bool remote = size % 2;
  try {
    if (const auto track = mp4::read_track(source, remote)) {
      media::RangeReader reader(*track, source, remote);
      check_windows(*track, reader);
      clip::find_sufficient_header(source, *track);
    }
  } catch (const FormatError&) {
    // A refusal is a right answer.
  }
  return 0;
}
