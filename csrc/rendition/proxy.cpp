#include "rendition/proxy.h"

#include "cache/checksum.h"
#include "libav/video_decoder.h"
#include "media/cursor.h"
#include "media/packet_reader.h"
#include "mp4/reader.h"
#include "mp4/writer.h"
#include "pixels/full_chroma.h"
#include "platform/forks.h"

namespace clipfeed::rendition {
namespace {

constexpr int green_blue_red = 0, bt601 = 6;  // matrices of ITU-T H.273
constexpr size_t seal_bytes = 4 + 1 + 16 + 1;

int matrix_of(const Recipe& recipe) { return recipe.form == Form::lossless ? green_blue_red : bt601; }

// A NAL unit of a type that H.264 leaves to applications, and that decoders pass over. Hexadecimal digits
// need no escaping.
Bytes seal_of(const Stretch& stretch, uint32_t frame, ByteView extradata, ByteView packet) {
  const uint64_t checksum = cache::checksum(packet, cache::checksum(extradata, stretch.seed(frame)));
  Bytes seal{0, 0, 0, seal_bytes - 4, 31};
  for (int shift = 60; shift >= 0; shift -= 4) seal.push_back("0123456789abcdef"[checksum >> shift & 15]);
  seal.push_back(0x80);
  return seal;
}

void require(bool fine) {
  if (!fine) throw FormatError("it is damaged");
}

}  // namespace

ProxyPackets::ProxyPackets(const Stretch& stretch, ByteSource& file, bool remote) {
  std::optional<media::Track> found = mp4::read_track(file, remote);
  require(found && found->coding.is_h264() && found->packets.size() == stretch.count &&
          found->keys.front() == 0);
  track = std::move(*found);
  media::RangeReader reader(track, file, remote);
  reader.expect(stretch.wanted.back() - stretch.first);
  uint32_t next = 0;
  for (const uint32_t frame : stretch.wanted) {
    const uint32_t last = frame - stretch.first;
    for (next = std::max(next, *--std::ranges::upper_bound(track.keys, last)); next <= last; ++next) {
      const ByteView sealed = reader.read(next);
      require(sealed.size() > seal_bytes);
      const ByteView packet = sealed.first(sealed.size() - seal_bytes);
      const uint32_t number = stretch.first + next;
      require(std::ranges::equal(sealed.last(seal_bytes),
                                 seal_of(stretch, number, track.coding.extradata, packet)));
      // The table of keyframes has no checksum, so the packet must say so itself.
      require((!packets.empty() && packets.back().first + 1 == number) ||
              media::inspect(track.coding, packet).idr);
      packets.emplace_back(number, Bytes(packet.begin(), packet.end()));
    }
  }
}

void read_proxy(const libav::Library& av, const Stretch& stretch, ByteSource& file, bool remote,
                const Take& take) {
  const ProxyPackets read(stretch, file, remote);
  const Recipe& recipe = stretch.recipe;
  const bool lossless = recipe.form == Form::lossless;
  const int format = av.format_named(lossless ? "gbrp" : "yuvj444p"),
            same_format = av.format_named("yuv444p");
  Bytes rgb(lossless ? 0 : 3 * recipe.plane_bytes());
  auto wanted = stretch.wanted.begin();
  const libav::VideoDecoder::Take convert = [&](libav::Frame& frame) {
    if (wanted == stretch.wanted.end() || frame.pts != *wanted) return;
    require((frame.format == format || frame.format == same_format) && frame.width == recipe.width &&
            frame.height == recipe.height && !frame.decode_errors);
    const auto plane = [&](size_t i) { return pixels::Plane{frame.data[i], frame.strides[i]}; };
    if (lossless) return take(*wanted++, {plane(2), plane(0), plane(1)});
    for (int y = 0; y < recipe.height; ++y) {
      uint8_t* red = rgb.data() + ptrdiff_t{y} * recipe.width;
      pixels::yuv444_to_rgb({plane(0).row(y), plane(1).row(y), plane(2).row(y)},
                            static_cast<size_t>(recipe.width),
                            {red, red + recipe.plane_bytes(), red + 2 * recipe.plane_bytes()});
    }
    take(*wanted++, recipe.planes_of(rgb.data()));
  };

  const HoldForks held;
  auto decoder = libav::VideoDecoder::reuse(av, {.codec = av.find_decoder("h264"),
                                                 .extradata = read.track.coding.extradata,
                                                 .width = recipe.width,
                                                 .height = recipe.height});
  for (const auto& [frame, packet] : read.packets) {
    const ByteView whole = packet;
    decoder->decode({&whole, 1}, frame, convert);
  }
  decoder->finish(convert);
  require(wanted == stretch.wanted.end());
  libav::VideoDecoder::keep(std::move(decoder));
}

ProxyMaker::ProxyMaker(const libav::Library& av, Stretch stretch, const libav::VideoEncoder::Options& options)
    : Maker(std::move(stretch)),
      encoder_(av, stretch_.recipe.width, stretch_.recipe.height, matrix_of(stretch_.recipe), options),
      next_(stretch_.first) {}

void ProxyMaker::take(uint32_t frame, ByteView picture) {
  if (frame != next_) {
    early_[frame].assign(picture.begin(), picture.end());
    return;
  }
  encode(picture);
  while (const auto waiting = early_.extract(next_)) encode(waiting.mapped());
}

void ProxyMaker::encode(ByteView picture) {
  const Recipe& recipe = stretch_.recipe;
  const auto width = static_cast<size_t>(recipe.width);
  const auto [red, green, blue] = recipe.planes_of(picture.data());
  for (int y = 0; y < recipe.height; ++y) {
    const pixels::Planes to = encoder_.row(y);
    if (recipe.form == Form::lossless) {
      std::copy_n(green.row(y), width, to[0]);
      std::copy_n(blue.row(y), width, to[1]);
      std::copy_n(red.row(y), width, to[2]);
    } else {
      pixels::rgb_to_yuv444({red.row(y), green.row(y), blue.row(y)}, width, to);
    }
  }
  encoder_.encode([&](ByteView packet) { store(packet); });
  ++next_;
}

void ProxyMaker::store(ByteView packet) {
  const auto number = static_cast<uint32_t>(sizes_.size());
  const auto is_idr = [](ByteView unit) { return (unit[0] & 31) == 5; };
  if (std::ranges::any_of(media::split_units(packet, 4), is_idr)) keys_.push_back(number);
  media::append(packets_, packet);
  media::append(packets_, seal_of(stretch_, stretch_.first + number, encoder_.extradata(), packet));
  sizes_.push_back(static_cast<uint32_t>(packet.size() + seal_bytes));
}

Bytes ProxyMaker::finish() {
  encoder_.finish([&](ByteView packet) { store(packet); });
  if (sizes_.size() != stretch_.count) throw FormatError("it is damaged: a frame is missing");
  media::Coding coding;
  coding.codec = "h264";
  coding.extradata = encoder_.extradata();
  coding.read_extradata();
  return mp4::write_video(coding, packets_, sizes_, keys_);
}

}  // namespace clipfeed::rendition
