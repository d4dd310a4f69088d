#include "libav/video_decoder.h"

#include <cstring>

#include "media/limits.h"

namespace clipfeed::libav {
namespace {

// Of a thread's idle decoders, whose pictures take about 20 bytes for each pixel.
constexpr size_t most_idle = 8;
constexpr int64_t most_idle_pixels = 1920 * 1088;

thread_local std::vector<std::unique_ptr<VideoDecoder>> idle;  // the latest last

int64_t idle_pixels() {
  int64_t pixels = 0;
  for (const auto& decoder : idle) pixels += int64_t{decoder->setup.width} * decoder->setup.height;
  return pixels;
}

Owned<Parameters> parameters_of(const Library& av, const Setup& setup) {
  Owned<Parameters> parameters(av.new_parameters(), av.free_parameters);
  parameters->type = setup.codec->type;
  parameters->codec_id = setup.codec->id;
  if (setup.tag.size() == 4) std::memcpy(&parameters->tag, setup.tag.data(), 4);
  if (!setup.extradata.empty()) {
    parameters->extradata = static_cast<uint8_t*>(av.allocate_zeros(setup.extradata.size() + padding));
    if (!parameters->extradata) throw NoMemory();
    std::ranges::copy(setup.extradata, parameters->extradata);
    parameters->extradata_size = static_cast<int>(setup.extradata.size());
  }
  parameters->width = setup.width;
  parameters->height = setup.height;
  parameters->matrix = setup.matrix;
  parameters->reorder_depth = setup.reorder_depth;
  if (setup.is_full_range) parameters->range = full_range;
  parameters->coded_bits = setup.facts.coded_bits;
  parameters->field_order = setup.facts.field_order;
  parameters->chroma_location = setup.facts.chroma_location;
  return parameters;
}

}  // namespace

Setup Setup::of(const Library& av, const media::Track& track, bool strict) {
  const media::Coding& coding = track.coding;
  const std::string name = coding.codec == "av1" ? "libdav1d" : coding.codec == "flv1" ? "flv" : coding.codec;
  const Codec* codec = av.find_decoder(name == "msmpeg4v3" ? "msmpeg4" : name.c_str());
  if (!codec || codec->type != Parameters::video)
    throw FormatError("FFmpeg has no decoder for its video codec");
  return {.codec = codec,
          .tag = coding.tag,
          .extradata = coding.extradata,
          .width = coding.width,
          .height = coding.height,
          .matrix = coding.colour.matrix,
          // Left to guess how far pictures are reordered, FFmpeg drops the first that surprises it.
          .reorder_depth = coding.is_h264() ? static_cast<int>(track.reorder_depth) : 0,
          .is_full_range = coding.colour.full_range,
          .strict = strict};
}

VideoDecoder::VideoDecoder(const Library& av, Setup how)
    : setup(std::move(how)),
      converter(av),
      av_(av),
      context_(av.new_context(setup.codec), av.free_context),
      packet_(av.new_packet(), av.free_packet),
      frame_(av.new_frame(), av.free_frame) {
  av.check(av.apply_parameters(context_.get(), parameters_of(av, setup).get()));
  const auto set = [&](const char* name, const char* value) {
    av.check(av.set_option(context_.get(), name, value, 0));
  };
  set("threads", "1");         // callers decode many clips side by side
  set("flags", "+unaligned");  // or part of a crop on the left stays undone
  set("max_pixels", std::to_string(media::max_frame_pixels).c_str());
  if (setup.strict) set("err_detect", "crccheck+bitstream+buffer+explode");
  av.check(av.open(context_.get(), setup.codec, nullptr));
}

std::unique_ptr<VideoDecoder> VideoDecoder::reuse(const Library& av, Setup how) {
  const auto found = std::ranges::find_if(idle, [&](const auto& decoder) { return decoder->setup == how; });
  if (found == idle.end()) return std::make_unique<VideoDecoder>(av, std::move(how));
  std::unique_ptr<VideoDecoder> decoder = std::move(*found);
  idle.erase(found);
  return decoder;
}

void VideoDecoder::keep(std::unique_ptr<VideoDecoder> decoder) {
  decoder->av_.flush(decoder->context_.get());
  decoder->av_.clear_packet(decoder->packet_.get());
  idle.push_back(std::move(decoder));
  while (idle.size() > most_idle || idle_pixels() > most_idle_pixels) idle.erase(idle.begin());
}

void VideoDecoder::decode(std::span<const ByteView> pieces, int64_t pts, const Take& take) {
  size_t size = 0;
  for (const ByteView piece : pieces) size += piece.size();
  av_.clear_packet(packet_.get());
  av_.check(av_.size_packet(packet_.get(), static_cast<int>(std::min<size_t>(size, INT32_MAX))));
  uint8_t* end = packet_->data;
  for (const ByteView piece : pieces) end = std::ranges::copy(piece, end).out;
  packet_->pts = pts;
  send(packet_.get(), take);
}

void VideoDecoder::finish(const Take& take) { send(nullptr, take); }

void VideoDecoder::send(const Packet* packet, const Take& take) {
  av_.check(av_.send(context_.get(), packet));
  for (int status; (status = av_.receive(context_.get(), frame_.get())) != again && status != ended;) {
    av_.check(status);
    take(*frame_.get());
  }
}

}  // namespace clipfeed::libav
