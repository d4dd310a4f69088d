// The windows of one sample, from its file to their slots, without Python. See Note [The usual case].
#pragma once

#include "clip/cached.h"
#include "clip/decoders.h"
#include "clip/sample.h"
#include "plan/window.h"
#include "platform/file.h"

namespace clipfeed::clip {

struct Window {
  std::optional<plan::WindowRule> rule;  // chooses the frames, unless they are given
  std::vector<uint32_t> frames;
  pixels::Framing framing;
  pixels::Clip clip;
  std::vector<double> times = {};  // of the frames
  // In an attached job, the frames are those nearest to the video's `moments`, unless they are given.
  bool follows = false;
  std::vector<double> moments = {};
};

struct CacheEntry {
  std::filesystem::path path;
  uint64_t identity = 0;
  bool required = false;  // without it the job is declined, so that the caller makes it
};

class Job;

// What is read from one file, for windows that another job may choose.
class StreamJob {
 public:
  virtual ~StreamJob() = default;
  // The leader has chosen its frames.
  virtual void follow(const Job& leader) = 0;
  // Reads all that `run` will need, up to a bound, so that it can be done ahead. Throws if the source does.
  virtual void prepare() = 0;
  // False if something must be read in Python.
  virtual bool run(const std::atomic<bool>* cancelled = nullptr) noexcept = 0;

  std::filesystem::path path;          // of a local file
  std::shared_ptr<ByteSource> remote;  // or else this
  bool succeeded = false;
};

// It serves one thread at a time.
class Job : public StreamJob {
 public:
  // Without a record it takes the file as it finds it.
  Job(const Decoders& decoders, std::optional<Record> record, std::vector<Window> chosen)
      : windows(std::move(chosen)), decoders_(decoders), record_(std::move(record)) {}

  void follow(const Job& leader) override;
  void prepare() override;
  // Every window's `clip` must be set. Once it has `succeeded` it runs the attached jobs, which must too.
  bool run(const std::atomic<bool>* cancelled = nullptr) noexcept override;

  std::vector<Window> windows;
  std::optional<CacheEntry> cache;
  std::vector<StreamJob*> attached;

  int used = 0;  // of the decoders; none for the cache
  double seconds_reading = 0, seconds_decoding = 0;

 private:
  // What `prepare` leaves for `run`.
  struct Opened {
    std::unique_ptr<File> file, cache_file;
    std::optional<Part> sample;
    std::optional<CachedVideo> cached;
    std::shared_ptr<const media::Track> track;
    std::optional<media::RangeReader> reader;
    pixels::Display display;
    std::vector<media::Slice> slices;
  };
  void open(Opened& opened);
  void choose_frames(std::span<const double> times, std::span<const uint32_t> keyframes);
  void write(Opened& opened, const std::atomic<bool>* cancelled);

  Decoders decoders_;
  std::optional<Record> record_;
  std::unique_ptr<Opened> opened_;
  bool prepared_ = false;
};

}  // namespace clipfeed::clip
