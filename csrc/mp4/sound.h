// The audio track of an MP4 or MOV file.
#pragma once

#include "mp4/samples.h"

namespace clipfeed::mp4 {

struct SoundTrack {
  // `stream` is as in a `SoundIndex`.
  SoundTrack(const Box& moov, int stream);

  Box stbl;
  std::optional<Box> mvex;
  uint32_t id = 0, timescale = 0;
  int64_t tabled_ticks = 0;        // how long the samples last that are in no fragment
  std::vector<media::Edit> edits;  // at least one
};

// Follows a parser through the file. Damage to the sound is left for its reader to report.
class SoundFinder {
 public:
  SoundFinder(const Box& moov, uint64_t moov_end, uint64_t file_size);
  void add_fragment(const Box& moof, uint64_t offset);
  std::optional<media::SoundIndex> found() const;
  int64_t end() const { return samples_.decode_time(); }

 private:
  std::optional<media::SoundIndex> index_;
  std::optional<SoundTrack> track_;  // while its fragments are being followed
  media::Track fragment_;
  SampleCollector samples_;
  uint64_t room_;  // for more samples
};

struct SoundFile {
  media::SoundIndex index;
  double start, duration;  // on the movie's clock
};

// For a file without video. Empty for another container, and for the rare MP4 that needs FFmpeg's demuxer.
std::optional<SoundFile> read_sound_file(ByteSource& source);

}  // namespace clipfeed::mp4
