// Decoding and resampling sound with the FFmpeg that PyAV has loaded.
#pragma once

#include "io/byte_source.h"
#include "libav/library.h"

namespace clipfeed::libav {

struct SampleFormat {
  int rate, type;
  Layout layout;
  bool operator==(const SampleFormat&) const = default;
};

// A frame as it was coded: the encoder's delay is still in it.
struct SoundFrame {
  Owned<Frame> frame;
  SampleFormat format;
  int64_t samples;  // less the padding after the last
  int64_t delay;    // may reach into later frames
};

class SoundDecoder {
 public:
  SoundDecoder(const Library& av, const Stream& stream);
  // Appends the packet's frames, or without one those that are held back. False if it is damaged.
  bool decode(const Packet* packet, std::vector<SoundFrame>& frames);

 private:
  const Library& av_;
  Owned<void> context_;
};

// Converts one unbroken stretch of sound to planar floats, with FFmpeg's default filter.
class Resampler {
 public:
  // At most `samples` will be added.
  Resampler(const Library& av, const SampleFormat& from, int rate, int channels, int64_t samples);
  void add(const SoundFrame& frame, int64_t first, int64_t stop);
  void add_silence(int64_t samples);
  std::vector<std::vector<float>> finish();

 private:
  void convert(const uint8_t* const* planes, int64_t samples);

  const Library& av_;
  Owned<void> context_;
  std::vector<std::vector<float>> out_;
  size_t filled_ = 0;
};

}  // namespace clipfeed::libav
