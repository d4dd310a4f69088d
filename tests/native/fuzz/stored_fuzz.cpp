// Any bytes are refused, or read as a packet table or a file of a rendition that is safe to use.
#include "media/packet_reader.h"
#include "media/slice.h"
#include "media/table.h"
#include "plan/window.h"
#include "rendition/proxy.h"
#include "rendition/raw.h"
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

// Of the shape of the seeds.
void read_rendition(ByteSource& source) {
  constexpr uint32_t frames = 12;
  if (const auto timeline = rendition::Timeline::read(source, frames)) {
    require(timeline->write() == source.read(0, timeline->write().size()),
            "a timeline survives being stored");
    window(timeline->times, timeline->keyframes, source.size() % 4 * 2);
  }
  const rendition::Timeline blank{0, std::string(32, '0'), std::vector<double>(frames), {}};
  for (const auto form : {rendition::Form::raw, rendition::Form::lossy}) {
    const auto stretch = rendition::stretches_of({form, "seed", 4, 2, frames}, blank, {2, 9, 11}).front();
    try {
      if (form == rendition::Form::raw) {
        rendition::read_raw(stretch, source, [](uint32_t, const pixels::RgbPlanes&) {});
      } else {
        const rendition::ProxyPackets read(stretch, source, source.size() % 2);
        require(read.packets.back().first == 11, "a proxy gives its wanted frames");
      }
    } catch (const FormatError&) {
      // It may be another of the files.
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  MemorySource source({data, size});
  read_rendition(source);
  try {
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
