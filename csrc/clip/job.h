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
};

struct CacheEntry {
  std::filesystem::path path;
  uint64_t identity = 0;
  bool required = false;  // without it the job is declined, so that the caller makes it
};

// It serves one thread at a time.
class Job {
 public:
  // Without a record it takes the file as it finds it.
  Job(const Decoders& decoders, std::optional<Record> record, std::vector<Window> chosen)
      : windows(std::move(chosen)), decoders_(decoders), record_(std::move(record)) {}

  // Reads all that decoding will need, up to a bound, so that it can be done ahead. Throws if the source
  // does.
  void prepare();
  // Every window's `clip` must be set. False if the clip must be read in Python.
  bool run(const std::atomic<bool>* cancelled = nullptr) noexcept;

  std::vector<Window> windows;
  std::filesystem::path path;          // of a local file
  std::shared_ptr<ByteSource> remote;  // or else this
  std::optional<CacheEntry> cache;

  bool succeeded = false;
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
