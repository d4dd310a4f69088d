#include "libav/sound_demuxer.h"

#include <cmath>

#include "media/limits.h"

namespace clipfeed::libav {
namespace {

// These have no timestamps until a frame has been decoded. Elsewhere that would decode pictures.
constexpr std::string_view bare_formats[] = {"aac",  "ac3", "dts", "dtshd", "eac3",
                                             "loas", "mlp", "mp3", "tak",   "truehd"};

}  // namespace

SoundDemuxer::SoundDemuxer(const Library& av, const std::string& formats, Blocks& file,
                           const media::SoundIndex& index, Bytes header)
    : Demuxer(av, formats, file, std::move(header), index.stop),
      index_(index.stream),
      counted_tick_(index.counted_tick) {
  if (!container_) throw FormatError("it is damaged: FFmpeg cannot open its sound");
  if (std::ranges::count(bare_formats, std::string_view(*container_->format)))
    check(av.study_streams(container_.get(), nullptr), "its sound is damaged");
}

std::optional<Owned<Packet>> SoundDemuxer::next() {
  Owned<Packet> packet(av_.new_packet(), av_.free_packet);
  for (;; av_.clear_packet(packet.get())) {
    const int status = av_.read_packet(container_.get(), packet.get());
    if (!fault_ && status < 0 && (status == ended || position_ >= end_)) return {};
    check(status, "it is damaged: a packet of its sound cannot be read");
    // Some formats make their streams as they go.
    const std::span streams = this->streams();
    const auto audio =
        std::ranges::find(streams, Parameters::audio, [](Stream* each) { return each->parameters->type; });
    if (packet->size == 0 || audio == streams.end() ||
        packet->stream != (index_ < 0 ? (*audio)->index : index_))
      continue;
    index_ = packet->stream;
    if (stream().parameters->type != Parameters::audio)
      throw FormatError("its audio track is not where it was");
    if (stream().tick.num <= 0 || stream().tick.den <= 0) throw FormatError("its sound has no clock");
    for (Stream* other : streams) {
      if (other->index != index_) other->discard = Stream::discard_all;
    }
    if (counted_) {
      packet->pts = packet->dts = std::clamp(*counted_, -media::max_timestamp, media::max_timestamp);
      counted_ = packet->pts + std::clamp<int64_t>(packet->duration, 0, INT32_MAX);
    }
    return packet;
  }
}

void SoundDemuxer::seek(double seconds) {
  int status;
  if (std::string_view(*container_->format).starts_with("matroska")) {
    for (Stream* each : streams()) each->discard = 0;
    status = av_.seek(container_.get(), -1, std::llround(seconds * 1e6),
                      Container::seek_backward);  // its index is the video's
  } else {
    status = av_.seek(container_.get(), index_, std::llround(seconds / tick()), Container::seek_backward);
  }
  check(std::max(status, 0), "");  // the timestamps will show where it is
}

void SoundDemuxer::seek(int64_t timestamp, uint64_t offset) {
  if (counted_tick_ > 0) {
    counted_ = timestamp;
    return jump(offset);
  }
  av_.add_index_entry(container_->streams[index_], static_cast<int64_t>(offset), timestamp, 0, 0,
                      Container::index_keyframe);
  check(av_.seek(container_.get(), index_, timestamp, Container::seek_backward),
        "it is damaged: its sound cannot be found");
}

void SoundDemuxer::jump(uint64_t offset) {
  check(av_.seek(container_.get(), index_, static_cast<int64_t>(offset), Container::seek_byte),
        "it is damaged: its sound cannot be found");
}

}  // namespace clipfeed::libav
