// Any bytes are refused, or read as a packet table or an entry of the frame cache that is safe to use.
#include "clip/cached.h"
#include "media/packet_reader.h"
#include "media/slice.h"
#include "media/table.h"
#include "plan/window.h"
#include "require.h"

namespace {

using namespace clipfeed;

std::vector<uint32_t> window(const std::vector<double>& times, const std::vector<uint32_t>& keyframes,
                             size_t variety) {
  const plan::WindowRule rule{5, variety % 2 * 12.0, static_cast<plan::Start>(variety / 2 % 4), 2, 1, 0.5};
  const std::vector<uint32_t> frames = rule.choose(times, keyframes);
  require(std::ranges::max(frames) < times.size(), "a window lies in its video");
  return frames;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  MemorySource source({data, size});
  try {
    if (const auto video = clip::CachedVideo::read(source)) {
      require(video->offset_of(video->times.size()) == size, "an entry is whole");
      window(video->times, video->keyframes, size);
    }
    const media::Track track = media::read_table({data, size});
    const Bytes table = media::write_table(track);
    require(media::write_table(media::read_table(table)) == table, "a table survives being stored");
    media::RangeReader reader(track, source, size % 2);
    media::plan_slices(track, reader, window(track.times, media::keyframes(track), size), false);
  } catch (const FormatError&) {
    // A refusal is a right answer.
  } catch (const plan::TooFewFrames&) {
    // So is this one, which makes the sample a bad sample.
  }
  return 0;
}
