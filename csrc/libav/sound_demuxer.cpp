#include "libav/sound_demuxer.h"

#include <cmath>
#include <cstdio>
#include <cstring>

namespace clipfeed::libav {
namespace {

constexpr int buffer_size = 4096, ask_size = 0x10000, backward = 1, keyframe = 1;

}  // namespace

void SoundDemuxer::Close::operator()(Io* io) const {
  av.free(io->buffer);
  av.free_io(&io);
}

SoundDemuxer::SoundDemuxer(const SoundFunctions& av, const std::string& formats, Blocks& file, Bytes header)
    : av_(av),
      file_(file),
      header_(std::move(header)),
      io_(nullptr, Close{av}),
      container_(nullptr, Close{av}) {
  auto* buffer = static_cast<uint8_t*>(av.allocate_zeros(buffer_size));
  if (buffer) io_.reset(av.new_io(buffer, buffer_size, 0, this, read, nullptr, move));
  Container* container = io_ ? av.new_container() : nullptr;
  if (!container) throw std::bad_alloc();
  container->io = io_.get();
  container_.reset(container);
  check(av.set_option(container, "format_whitelist", formats.c_str(), 0), "FFmpeg cannot be confined to it");
  av.set_option(container, "max_probe_packets", "4", 0);  // or it reads seconds of a WAV file to look for DTS
  container = container_.release();                       // a failure frees it
  const int status =
      av.open_container(&container, "", header_.empty() ? nullptr : av.find_format("mov"), nullptr);
  container_.reset(container);
  check(status, "it is damaged: FFmpeg cannot open its sound");
  // Raw AAC and MP3 have no timestamps until a frame has been decoded. Elsewhere this would decode pictures.
  if (const std::string_view format = *container->format; format == "aac" || format == "mp3")
    check(av.study_streams(container, nullptr), "its sound is damaged");
}

std::optional<Owned<Packet>> SoundDemuxer::next() {
  Owned<Packet> packet(av_.new_packet(), av_.free_packet);
  for (;; av_.clear_packet(packet.get())) {
    const int status = av_.read_packet(container_.get(), packet.get());
    if (!fault_ && status < 0 && (status == ended || position_ >= end_)) return {};
    check(status, "it is damaged: a packet of its sound cannot be read");
    // Some formats make their streams as they go.
    const std::span streams(container_->streams, container_->count);
    const auto audio =
        std::ranges::find(streams, Stream::audio, [](Stream* each) { return each->parameters->type; });
    if (packet->size == 0 || audio == streams.end() ||
        packet->stream != (index_ < 0 ? (*audio)->index : index_))
      continue;
    index_ = packet->stream;
    if (stream().tick.num <= 0 || stream().tick.den <= 0) throw FormatError("its sound has no clock");
    for (Stream* other : streams) {
      if (other->index != index_) other->discard = Stream::discard_all;
    }
    return packet;
  }
}

void SoundDemuxer::seek(double seconds) {
  int status;
  if (std::string_view(*container_->format).starts_with("matroska")) {
    for (Stream* each : std::span(container_->streams, container_->count)) each->discard = 0;
    status =
        av_.seek(container_.get(), -1, std::llround(seconds * 1e6), backward);  // its index is the video's
  } else {
    status = av_.seek(container_.get(), index_, std::llround(seconds / tick()), backward);
  }
  check(std::max(status, 0), "");  // the timestamps will show where it is
}

void SoundDemuxer::seek(int64_t timestamp, uint64_t offset) {
  av_.add_index_entry(container_->streams[index_], static_cast<int64_t>(offset), timestamp, 0, 0, keyframe);
  check(av_.seek(container_.get(), index_, timestamp, backward), "it is damaged: its sound cannot be found");
}

int SoundDemuxer::read(void* self, uint8_t* out, int size) noexcept {
  auto& me = *static_cast<SoundDemuxer*>(self);
  if (me.fault_ || me.position_ >= me.end_) return ended;
  try {
    const ByteView rest = me.position_ < me.header_.size() ? ByteView(me.header_).subspan(me.position_)
                                                           : me.file_.from(me.position_ - me.header_.size());
    const size_t count = std::min(rest.size(), static_cast<size_t>(size));
    if (count == 0) return ended;
    std::memcpy(out, rest.data(), count);
    me.position_ += count;
    return static_cast<int>(count);
  } catch (const std::exception&) {
    me.fault_ = std::current_exception();
    return ended;
  }
}

int64_t SoundDemuxer::move(void* self, int64_t offset, int whence) noexcept {
  auto& me = *static_cast<SoundDemuxer*>(self);
  if (whence & ask_size) return static_cast<int64_t>(me.header_.size() + me.file_.size());
  if (whence != SEEK_SET || offset < 0) return -EINVAL;
  me.position_ = static_cast<uint64_t>(offset);
  return offset;
}

void SoundDemuxer::check(int status, const char* otherwise) const {
  if (fault_) std::rethrow_exception(fault_);
  if (status < 0) throw FormatError(otherwise);
}

}  // namespace clipfeed::libav
