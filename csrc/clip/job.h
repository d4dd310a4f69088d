// The windows of one sample, from its file to their slots, without Python.
//
// Note [The usual case]
// A job needs no GIL, but only reads the usual case. It declines a file that it cannot open by itself, a
// rendition that is yet to be made, and anything that is wrong. The caller then opens the video in Python,
// hands it to the same decoders, and raises their verdict. So no result depends on which of the two opened
// it.
#pragma once

#include "clip/alignment.h"
#include "clip/decoders.h"
#include "clip/sample.h"
#include "plan/window.h"
#include "platform/file.h"
#include "rendition/stretch.h"

namespace clipfeed::clip {

struct Window {
  std::optional<plan::WindowRule> rule;  // chooses the frames, unless they are given
  std::vector<uint32_t> frames;
  pixels::Framing framing;
  pixels::Clip clip;
  std::vector<double> times = {};  // of the frames
  // In an attached job, the frames follow from the `moments`, unless they are given.
  bool follows = false;
  Moments moments = {};
};

// Where a rendition of the video may lie.
struct StoredRendition {
  std::filesystem::path folder;
  rendition::Recipe recipe;
  double aspect = 1;         // of the original, which the recipe's size only comes near
  std::string own_timeline;  // which holds for this `stamp` of the file
  uint64_t stamp = 0;
  std::string shared_timeline;  // which holds for any copy of it; may be empty
  bool required = false;        // without it the job is declined, so that the caller makes it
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
  std::optional<StoredRendition> stored;
  std::vector<StreamJob*> attached;
  Alignment alignment;
  bool shares_decoder = false;    // it reads its leader's video, which fills its windows too
  bool has_srgb_profile = false;  // as the index has found; another profile is applied in Python

  std::shared_ptr<const std::vector<double>> times;  // of all the video's frames, once some are chosen
  Verdict verdict;                                   // no decoder is named for a rendition
  double seconds_reading = 0, seconds_decoding = 0;

 private:
  // What `prepare` leaves for `run`.
  struct Opened {
    std::unique_ptr<File> file;
    std::optional<Part> sample;
    std::vector<rendition::Stretch> stretches;
    Bytes jpeg;
    std::shared_ptr<const media::Track> track;
    std::optional<media::RangeReader> reader;
    pixels::Display display;
    std::vector<media::Slice> slices;
  };
  void open(Opened& opened);
  bool open_rendition(Opened& opened);
  void open_original(Opened& opened);
  void open_video(Opened& opened);
  std::vector<Window*> all_windows();
  std::vector<uint32_t> all_frames();
  void choose_frames(std::shared_ptr<const std::vector<double>> all, std::span<const uint32_t> keyframes);
  void check_size(const pixels::Display& display) const;
  void write(Opened& opened, const std::atomic<bool>* cancelled);

  Decoders decoders_;
  std::optional<Record> record_;
  std::unique_ptr<Opened> opened_;
  bool prepared_ = false;
};

}  // namespace clipfeed::clip
