#include "rendition/stretch.h"

#include "cache/checksum.h"
#include "rendition/proxy.h"
#include "rendition/raw.h"

namespace clipfeed::rendition {

pixels::RgbPlanes Recipe::planes_of(const uint8_t* picture) const {
  return {{{picture, width}, {picture + plane_bytes(), width}, {picture + 2 * plane_bytes(), width}}};
}

uint64_t Stretch::seed(uint32_t frame) const {
  return cache::checksum({reinterpret_cast<const uint8_t*>(name.data()), name.size()}, frame);
}

void Stretch::read(const libav::Library* av, ByteSource& file, bool remote,
                   const std::vector<pixels::ClipWriter*>& writers) const {
  const Take take = [&](uint32_t frame, const pixels::RgbPlanes& planes) {
    for (pixels::ClipWriter* writer : writers) writer->write_planes(frame, planes);
  };
  if (recipe.form == Form::raw) return read_raw(*this, file, take);
  read_proxy(*av, *this, file, remote, take);
}

std::vector<Stretch> stretches_of(const Recipe& recipe, const Timeline& timeline,
                                  std::vector<uint32_t> frames) {
  std::ranges::sort(frames);
  frames.erase(std::unique(frames.begin(), frames.end()), frames.end());
  const auto total = static_cast<uint32_t>(timeline.times.size());
  std::vector<Stretch> stretches;
  for (const uint32_t frame : frames) {
    if (frame >= total) throw std::out_of_range("the video lacks a frame");
    const uint32_t number = frame / recipe.stretch_frames, first = number * recipe.stretch_frames;
    if (stretches.empty() || stretches.back().first != first) {
      const std::string name = timeline.identity.substr(0, 2) + "/" + timeline.identity + "-" + recipe.name +
                               "-" + std::to_string(number) + (recipe.form == Form::raw ? ".rgb" : ".mp4");
      stretches.push_back({recipe, name, first, std::min(recipe.stretch_frames, total - first), {}});
    }
    stretches.back().wanted.push_back(frame);
  }
  return stretches;
}

void Maker::add(uint32_t frame, ByteView picture) {
  if (frame - stretch_.first >= stretch_.count || picture.size() != 3 * stretch_.recipe.plane_bytes())
    throw std::invalid_argument("the frame does not fit the stretch");
  take(frame, picture);
}

}  // namespace clipfeed::rendition
