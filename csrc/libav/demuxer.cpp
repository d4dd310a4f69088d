#include "libav/demuxer.h"

#include <cstdio>
#include <cstring>

namespace clipfeed::libav {
namespace {

constexpr int buffer_size = 4096;

bool is_wave(ByteView head) {
  return head.size() >= 12 && (!std::memcmp(&head[8], "WAVE", 4) || !std::memcmp(head.data(), "riff", 4));
}

}  // namespace

void Demuxer::Close::operator()(Io* io) const {
  av.free(io->buffer);
  av.free_io(&io);
}

Demuxer::Demuxer(const Library& av, const std::string& formats, Blocks& file, Bytes header, uint64_t end)
    : av_(av),
      file_(file),
      header_(std::move(header)),
      size_(std::min<uint64_t>(end, header_.size() + file.size())),
      end_(end),
      io_(nullptr, Close{av}),
      container_(nullptr, Close{av}) {
  const bool wave = header_.empty() && is_wave(file.from(0));
  auto* buffer = static_cast<uint8_t*>(av.allocate_zeros(buffer_size));
  if (buffer) io_.reset(av.new_io(buffer, buffer_size, 0, this, read, nullptr, move));
  Container* container = io_ ? av.new_container() : nullptr;
  if (!container) throw std::bad_alloc();
  container->io = io_.get();
  container_.reset(container);
  check(av.set_option(container, "format_whitelist", formats.c_str(), 0), "FFmpeg cannot be confined to it");
  // Or it reads seconds of a WAV file to look for DTS. A transport stream may need many to find it.
  if (wave) av.set_option(container, "max_probe_packets", "4", 0);
  container = container_.release();  // a failure frees it
  av.open_container(&container, "", header_.empty() ? nullptr : av.find_format("mov"), nullptr);
  container_.reset(container);
  if (fault_) std::rethrow_exception(fault_);
}

std::span<Stream* const> Demuxer::streams() const {
  if (!container_) return {};
  return {container_->streams, container_->count};
}

int Demuxer::read(void* self, uint8_t* out, int size) noexcept {
  auto& me = *static_cast<Demuxer*>(self);
  if (me.fault_ || me.position_ >= me.end_) return ended;
  try {
    const ByteView rest = me.position_ < me.header_.size() ? ByteView(me.header_).subspan(me.position_)
                                                           : me.file_.from(me.position_ - me.header_.size());
    const size_t count = std::min<uint64_t>({rest.size(), static_cast<size_t>(size), me.end_ - me.position_});
    if (count == 0) return ended;
    std::memcpy(out, rest.data(), count);
    me.position_ += count;
    return static_cast<int>(count);
  } catch (const std::exception&) {
    me.fault_ = std::current_exception();
    return ended;
  }
}

int64_t Demuxer::move(void* self, int64_t offset, int whence) noexcept {
  auto& me = *static_cast<Demuxer*>(self);
  if (whence & Io::ask_size) return static_cast<int64_t>(me.size_);
  if (whence != SEEK_SET || offset < 0) return -EINVAL;
  me.position_ = static_cast<uint64_t>(offset);
  return offset;
}

void Demuxer::check(int status, const char* otherwise) const {
  if (fault_) std::rethrow_exception(fault_);
  if (status < 0) throw FormatError(otherwise);
}

ContainerFacts read_container_facts(const Library& av, ByteSource& source, int codec_id) {
  Blocks file(source);
  const Demuxer demuxer(av, "mov,matroska,avi,asf,mxf,nut", file);  // the others state none of them
  for (const Stream* stream : demuxer.streams()) {
    const Parameters& found = *stream->parameters;
    if (found.codec_id == codec_id && !(stream->disposition & Stream::cover_art))
      return {found.coded_bits, found.field_order, found.chroma_location};
  }
  return {};
}

}  // namespace clipfeed::libav
