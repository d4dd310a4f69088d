// Where a track's packets lie and when they display: from the sample tables, and from fragments.
#pragma once

#include <map>

#include "media/track.h"
#include "mp4/box.h"

namespace clipfeed::mp4 {

class SampleCollector {
 public:
  SampleCollector(media::Track& track, uint64_t file_size) : track_(track), file_size_(file_size) {}

  void read_tables(const Box& stbl);
  void read_fragment_defaults(const Box& mvex);
  void read_fragment(const Box& moof, uint64_t offset, uint32_t track_id);
  // After a cut: a packet that displays after one of the lost fragments' has no known frame number.
  void forget_unordered();
  // Where the next fragment starts, unless it says so itself.
  int64_t decode_time() const { return decode_time_; }
  void resume_at(int64_t decode_time) { decode_time_ = decode_time; }

 private:
  struct Defaults {
    uint32_t duration = 0, size = 0, flags = 0;
  };

  void read_sizes(const Box& stbl);
  void read_offsets(const Box& stbl);
  void read_times(const Box& stbl);
  // Returns where the run's data ends.
  uint64_t read_run(FullBox trun, const Defaults& defaults, uint64_t base, uint64_t position, bool wanted);
  void advance(uint32_t duration);

  media::Track& track_;
  uint64_t file_size_;
  int64_t decode_time_ = 0;
  int32_t least_shift_ = 0;                // of a fragment's display times from its decode times
  std::map<uint32_t, Defaults> defaults_;  // by track
};

}  // namespace clipfeed::mp4
