// Which of a stream's frames or rows go with a window of its sample's video.
#pragma once

#include <optional>

#include "plan/window.h"

namespace clipfeed::clip {

// Where a stream is read for one window.
struct Moments {
  std::vector<int64_t> numbers;  // of its frames or rows, unless it is paired by time
  std::vector<double> times;     // on its own clock
  std::vector<bool> is_pad;      // for each offset, whether it was clamped to the sample's span
};

struct Alignment {
  std::vector<double> offsets;   // seconds from the window's first frame, in place of its own moments
  double steady_fps = 0;         // if the video's times may drift, offsets count frames at this rate
  bool by_number = false;        // its frames go with the video's one by one
  std::optional<int64_t> first;  // by number: its frame that goes with the sample's first
  std::optional<double> start;   // by time: its second at which the sample begins
  double rate = 0;               // of an array that is paired by time, in rows a second
  int64_t rows = 0;              // of that array

  // `times` are those of the whole video, and `frames` the window's.
  Moments moments(std::span<const double> times, const plan::Extent& extent,
                  std::span<const uint32_t> frames) const;
  // Of a stream whose frames have these times. They may lie past its end, if it has changed.
  std::vector<uint32_t> frames(const Moments& moments, std::span<const double> own_times) const;
};

}  // namespace clipfeed::clip
