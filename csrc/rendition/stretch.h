// A rendition is a video at one scale, upright, before crop and flip: an entry of the frame cache, or a
// proxy. It is made and kept in stretches of frames, a file for each. docs/formats.md gives the formats.
//
// Every frame carries a checksum that starts from its stretch's name and its own number. So a reader checks
// only what it reads, and neither damage nor a file under the wrong name gives a wrong frame.
#pragma once

#include "libav/library.h"
#include "pixels/writer.h"
#include "rendition/timeline.h"

namespace clipfeed::rendition {

enum class Form { raw, lossy, lossless };

struct Recipe {
  Form form = Form::raw;
  std::string name;  // a hash of all that decides its pixels
  int width = 0, height = 0;
  uint32_t stretch_frames = 0;

  size_t plane_bytes() const { return static_cast<size_t>(width) * static_cast<size_t>(height); }
  // A frame as three planes that lie end to end.
  pixels::RgbPlanes planes_of(const uint8_t* picture) const;
};

struct Stretch {
  Recipe recipe;
  std::string name;  // within the folder
  uint32_t first = 0, count = 0;
  std::vector<uint32_t> wanted;  // rising, and numbered as in the video

  uint64_t seed(uint32_t frame) const;
  // Writes the wanted frames. Throws FormatError if the file is damaged. Raw ones need no `av`.
  void read(const libav::Library* av, ByteSource& file, bool remote,
            const std::vector<pixels::ClipWriter*>& writers) const;
};

// Those that hold these frames, which may come in any order. Throws std::out_of_range for one that the video
// lacks.
std::vector<Stretch> stretches_of(const Recipe& recipe, const Timeline& timeline,
                                  std::vector<uint32_t> frames);

// Gets a wanted frame from a stretch's reader.
using Take = std::function<void(uint32_t, const pixels::RgbPlanes&)>;

// Makes one stretch.
class Maker {
 public:
  explicit Maker(Stretch stretch) : stretch_(std::move(stretch)) {}
  virtual ~Maker() = default;
  // Takes the three planes of each frame, in any order.
  void add(uint32_t frame, ByteView picture);

 protected:
  virtual void take(uint32_t frame, ByteView picture) = 0;
  const Stretch stretch_;
};

}  // namespace clipfeed::rendition
