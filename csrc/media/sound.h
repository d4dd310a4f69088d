// What indexing has learnt of an audio track, so that a window of it is found with few reads.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace clipfeed::media {

struct SoundIndex {
  using Mark = std::pair<int64_t, uint64_t>;  // a timestamp, and the offset from which its packet can be read

  uint64_t header_offset = 0,
           header_size = 0;  // the body of an MP4's moov box; none if FFmpeg does the seeking
  int64_t last = 0;          // the last packet's timestamp; unused with sample tables alone
  uint64_t end = 0;          // no packet reaches past this offset; unused in MP4
  double byte_rate = 0;      // of the whole file, to guess a window's bytes without marks
  std::vector<Mark> marks;   // rising
  int stream = -1;           // among all the file's tracks; by default the first that is audio
  // Nothing outside these bytes is heard: other recordings of a joined file, or what follows the last frame.
  uint64_t start = 0, stop = UINT64_MAX;
  // If not 0, the file has no timestamps, and FFmpeg's guesses drift. They are then counted from a mark, in
  // units of this many seconds.
  double counted_tick = 0;

  // What tells whether a release mixed it otherwise. Reading does not need them.
  int channels = 0;  // or 0 if the header cannot tell
  bool is_first = true;
};

}  // namespace clipfeed::media
