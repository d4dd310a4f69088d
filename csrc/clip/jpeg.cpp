#include "clip/jpeg.h"

#include <cstring>

#include "libav/video_decoder.h"
#include "media/limits.h"
#include "platform/forks.h"

namespace clipfeed::clip {
namespace {

constexpr uint64_t most_bytes = 64 << 20;

pixels::Display display_of(const libav::Library& av, const libav::Frame& frame) {
  media::check_frame_size(frame.width, frame.height);
  pixels::Display display{frame.width, frame.height, 1, {}};
  const auto [across, down] = frame.pixel_aspect;
  if (across > 0 && down > 0) display.pixel_aspect = static_cast<double>(across) / down;
  std::array<int32_t, 9> matrix;  // FFmpeg makes it from the EXIF orientation
  const libav::SideData* turn = av.side_data(&frame, libav::SideData::display_matrix);
  if (turn && turn->size >= sizeof matrix) {
    std::memcpy(matrix.data(), turn->data, sizeof matrix);
    const auto at = [&](size_t i) { return static_cast<double>(matrix[i]); };
    display.orientation = pixels::Orientation::from_matrix({at(0), at(1), at(3), at(4)});
  }
  return display;
}

}  // namespace

Bytes read_jpeg(ByteSource& source) {
  if (source.size() > most_bytes || source.read(0, 3) != Bytes{0xFF, 0xD8, 0xFF}) return {};
  return source.read(0, source.size());
}

void decode_jpeg(const libav::Library& av, ByteView file, const libav::Look& look, bool profile_is_ignored,
                 const std::function<pixels::Writers(const pixels::Display&)>& writers_for) {
  const HoldForks held;
  const libav::Codec* codec = av.find_decoder("mjpeg");
  if (!codec) throw FormatError("FFmpeg has no decoder for JPEG");
  libav::VideoDecoder decoder(av, {.codec = codec, .strict = true});
  bool taken = false;
  decoder.decode({&file, 1}, 0, [&](libav::Frame& frame) {
    if (!profile_is_ignored && av.side_data(&frame, libav::SideData::colour_profile))
      throw FormatError("it has a colour profile");
    frame.flags &= ~libav::Frame::interlaced;  // only Motion JPEG has fields
    decoder.converter.write(frame, look, {0}, writers_for(display_of(av, frame)));
    taken = true;
  });
  if (!taken) throw FormatError("it is damaged: none of its frames can be decoded");
}

}  // namespace clipfeed::clip
