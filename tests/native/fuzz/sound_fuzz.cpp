// Any bytes are refused, or read as an audio track of which excerpts can be cut. And as timestamps, they put
// every frame in one run.
#include <cmath>

#include "mp4/excerpt.h"
#include "mp4/reader.h"
#include "require.h"
#include "sound/timeline.h"

namespace {

using namespace clipfeed;

void cut_excerpts(ByteSource& source, const media::SoundIndex& index) {
  const Bytes header = source.read(index.header_offset, index.header_size);
  const mp4::SoundTrack track({"moov", header}, index.stream);
  require(index.channels >= 0 && index.channels <= 64, "the count of channels is in range");
  const int64_t second = track.timescale,
                end = std::min(std::max(track.tabled_ticks, index.last), int64_t{1} << 60);
  for (const int64_t begin : {-second, second / 2, end / 2, end - second / 2}) {
    try {
      Blocks file(source);
      const Bytes excerpt = mp4::cut_sound(track, index, file, begin, begin + second).header;
      require(excerpt.empty() || mp4::Box{"", excerpt}.find("moov"), "an excerpt has a header");
    } catch (const FormatError&) {
      // Damage in one window leaves the others to be read.
    }
  }
}

void place_frames(media::Cursor in) {
  std::vector<sound::Stamp> frames;
  for (double time = 0; in.size() >= 3 && frames.size() < 200;) {
    const uint8_t flags = in.u8();
    time += static_cast<int8_t>(in.u8()) * (flags & 1 ? 1e9 : 1e-3);
    frames.push_back({flags & 6 ? std::optional(time) : std::nullopt, in.u8() * 16, flags & 8 ? 8000 : 44100,
                      flags > 250});
  }
  size_t next = 0;
  for (const sound::Run& run : sound::find_runs(frames, 0.001, 0)) {
    require(run.first == next && run.stop > next && std::isfinite(run.start), "runs follow each other");
    next = run.stop;
  }
  require(next == 0 || next == frames.size(), "no frame is lost");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  place_frames(media::Cursor({data, size}));
  MemorySource source({data, size});
  try {
    if (size % 2) {
      if (const auto file = mp4::read_sound_file(source)) cut_excerpts(source, file->index);
    } else if (const auto track = mp4::read_track(source, false, true); track && track->sound) {
      cut_excerpts(source, *track->sound);
    }
  } catch (const FormatError&) {
    // A refusal is a right answer.
  }
  return 0;
}
