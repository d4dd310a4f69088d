#include "sound/render.h"

#include <cmath>
#include <numeric>

namespace clipfeed::sound {

// Samples are counted from `begin`, at both rates.
void render(const libav::Library& av, const std::vector<libav::SoundFrame>& frames,
            const std::vector<Run>& runs, double begin, double end, const Window& window) {
  const auto count = [&](double time, int rate) {
    return std::llround(std::clamp((time - begin) * rate, -1e15, 1e15));
  };
  const int64_t wanted = count(window.start, window.rate);
  double covered = begin;
  for (const Run& run : runs) {
    const libav::SampleFormat& format = frames[run.first].format;
    const int64_t start = count(run.start, format.rate);
    int64_t stop = start;
    for (size_t i = run.first; i < run.stop; ++i) stop += frames[i].samples;
    const int64_t margin = 32 * (format.rate / window.rate + 2);  // more than the filter reaches
    const int64_t from =
        std::max<int64_t>({start, count(covered, format.rate), count(window.start, format.rate) - margin});
    const int64_t to =
        std::min<int64_t>({stop, count(end, format.rate), count(window.end(), format.rate) + margin});
    if (from >= to) continue;
    covered = begin + static_cast<double>(to) / format.rate;

    // Start where both rates have a sample. FFmpeg mirrors the sound at its ends, but a gap is silent.
    const int64_t common = std::gcd(format.rate, window.rate), period = format.rate / common;
    const int64_t periods = std::max<int64_t>(from - margin, 0) / period;
    const int64_t lead = from - periods * period, tail = to == stop && &run != &runs.back() ? margin : 0;
    libav::Resampler resampler(av, format, window.rate, window.channels, lead + to - from + tail);
    resampler.add_silence(lead);
    for (int64_t at = start; const auto& frame : std::span(frames).subspan(run.first, run.stop - run.first)) {
      const int64_t first = std::max<int64_t>(from - at, 0), last = std::min(to - at, frame.samples);
      if (first < last) resampler.add(frame, first, last);
      at += frame.samples;
    }
    resampler.add_silence(tail);

    const int64_t shift = periods * (window.rate / common) - wanted;
    float* row = window.data;
    for (const std::vector<float>& channel : resampler.finish()) {
      const int64_t last =
          std::min<int64_t>({window.samples, shift + std::ssize(channel), count(end, window.rate) - wanted});
      for (int64_t i = std::max<int64_t>(shift, 0); i < last; ++i)
        row[i * window.sample_stride] += channel[static_cast<size_t>(i - shift)];
      row += window.channel_stride;
    }
  }
}

}  // namespace clipfeed::sound
