// The sound of a job's windows, without Python.
#pragma once

#include "clip/job.h"
#include "sound/reader.h"

namespace clipfeed::clip {

struct SoundTrack {
  const libav::Library* av;
  std::string formats;
  media::SoundIndex index;
  double origin;  // the video's first frame, on the container's clock
};

// It keeps the samples itself, as they are few, and their number may differ within a batch.
class SoundJob final : public StreamJob {
 public:
  // Without a track it gives silence.
  SoundJob(std::optional<SoundTrack> track, Record record, int channel_count, int rate, size_t length)
      : channels(channel_count),
        samples(length),
        track_(std::move(track)),
        record_(std::move(record)),
        rate_(rate) {}

  void follow(const Job& leader) override;
  void prepare() override;  // it decodes as well
  bool run(const std::atomic<bool>* cancelled) noexcept override;

  bool shares_file = false;  // with the leader
  const int channels;
  const size_t samples;
  std::vector<std::vector<float>> sounds;  // for each window, channel after channel

 private:
  std::optional<SoundTrack> track_;
  Record record_;
  int rate_;
  std::vector<double> starts_;
};

}  // namespace clipfeed::clip
