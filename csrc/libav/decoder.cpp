#include "libav/decoder.h"

#include <cstring>

#include "libav/abi.h"
#include "media/limits.h"

namespace clipfeed::libav {
namespace {

void check(bool fine, const char* otherwise) {
  if (!fine) throw Error(otherwise);
}

// As `new_context` and `configure` do in Python, so that both give the same pictures.
void configure(const Functions& av, void* context, const Codec* codec, const media::Track& track,
               bool strict) {
  const media::Coding& coding = track.coding;
  const Owned<Parameters> parameters(av.new_parameters(), av.free_parameters);
  parameters->type = codec->type;
  parameters->codec_id = codec->id;
  if (coding.tag.size() == 4) std::memcpy(&parameters->tag, coding.tag.data(), 4);
  if (!coding.extradata.empty()) {
    parameters->extradata = static_cast<uint8_t*>(av.allocate_zeros(coding.extradata.size() + padding));
    check(parameters->extradata, "its set-up is too large");
    std::memcpy(parameters->extradata, coding.extradata.data(), coding.extradata.size());
    parameters->extradata_size = static_cast<int>(coding.extradata.size());
  }
  check(av.apply_parameters(context, parameters.get()) >= 0, "its set-up is refused");
  const auto set = [&](const char* name, const std::string& value) {
    check(av.set_option(context, name, value.c_str(), 0) >= 0, name);
  };
  set("video_size", std::to_string(coding.width) + "x" + std::to_string(coding.height));
  set("colorspace", std::to_string(coding.colour.matrix));
  set("threads", "1");
  set("flags", "+unaligned");
  set("max_pixels", std::to_string(media::max_frame_pixels));
  if (coding.colour.full_range) set("color_range", "pc");
  if (coding.is_h264()) set("has_b_frames", std::to_string(track.reorder_depth));
  if (strict) set("err_detect", "crccheck+bitstream+buffer+explode");
  check(av.open(context, codec, nullptr) >= 0, "its decoder does not open");
}

// For other formats, odd heights and fields, FFmpeg's own conversion is needed.
pixels::Image image_of(const Functions& av, const Frame& frame) {
  const char* name = av.format_name(frame.format);
  const std::string_view format = name ? name : "";
  const bool quartered = format == "yuv420p" || format == "yuvj420p";
  check(quartered || format == "yuv422p" || format == "yuvj422p", "its pixels are not 8-bit YUV");
  pixels::Image image{
      {}, pixels::yuv_matrix(frame.matrix, frame.range == Frame::full_range || format[3] == 'j'), quartered};
  check(image.matrix && frame.height % 2 == 0 && !(frame.flags & Frame::interlaced),
        "its colours need FFmpeg");
  for (size_t i = 0; i < 3; ++i) image.planes[i] = {frame.data[i], frame.strides[i]};
  return image;
}

}  // namespace

Library::Library(const std::function<uintptr_t(const char*)>& address_of) {
  const auto link = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(address_of(name));
  };
  unsigned (*avcodec_version)(), (*avutil_version)();
  link(avcodec_version, "avcodec_version");
  link(avutil_version, "avutil_version");
  const std::pair release(avcodec_version() >> 16, avutil_version() >> 16);
  check(std::ranges::count(known_releases, release), "an unknown release");
  Functions av{};
  link(av.find_decoder, "avcodec_find_decoder_by_name");
  link(av.new_context, "avcodec_alloc_context3");
  link(av.free_context, "avcodec_free_context");
  link(av.new_parameters, "avcodec_parameters_alloc");
  link(av.free_parameters, "avcodec_parameters_free");
  link(av.apply_parameters, "avcodec_parameters_to_context");
  link(av.set_option, "av_opt_set");
  link(av.open, "avcodec_open2");
  link(av.send, "avcodec_send_packet");
  link(av.receive, "avcodec_receive_frame");
  link(av.new_packet, "av_packet_alloc");
  link(av.free_packet, "av_packet_free");
  link(av.size_packet, "av_new_packet");
  link(av.clear_packet, "av_packet_unref");
  link(av.new_frame, "av_frame_alloc");
  link(av.free_frame, "av_frame_free");
  link(av.allocate_zeros, "av_mallocz");
  link(av.format_name, "av_get_pix_fmt_name");
  functions_ = std::make_shared<Functions>(av);
}

bool Library::takes(const media::Coding& coding) {
  if (coding.has_units())
    return coding.bit_depth == 8 && (coding.chroma_format == 1 || coding.chroma_format == 2);
  return coding.codec == "vp8" || coding.codec == "vp9" || coding.codec == "av1" || coding.codec == "mpeg4";
}

void Library::decode(const media::Track& track, media::PacketReader& reader, const media::Slice& slice,
                     bool strict, const Sink& sink, const std::function<void()>& step) const {
  const Functions& av = *functions_;
  const Codec* codec = av.find_decoder(track.coding.codec == "av1" ? "libdav1d" : track.coding.codec.c_str());
  check(codec, "there is no such decoder");
  const Owned<void> context(av.new_context(codec), av.free_context);
  const Owned<Packet> packet(av.new_packet(), av.free_packet);
  const Owned<Frame> frame(av.new_frame(), av.free_frame);
  configure(av, context.get(), codec, track, strict);

  auto wanted = slice.wanted.begin();
  int64_t count = 0, latest = -1;
  const auto feed = [&](const Packet* next) {
    check(av.send(context.get(), next) >= 0, "a packet is refused");
    for (int status; (status = av.receive(context.get(), frame.get())) != again && status != ended; ++count) {
      check(status >= 0 && !frame->decode_errors && !(frame->flags & Frame::corrupt), "a picture is damaged");
      const int64_t display_index = slice.counted ? count : frame->pts;
      check(display_index > latest, "its pictures are out of order");
      latest = display_index;
      const pixels::Image image = image_of(av, *frame.get());  // of each, so as to give up at the first
      if (wanted == slice.wanted.end() || wanted->first != display_index) continue;
      sink((wanted++)->second, frame->width, frame->height, image);
    }
  };
  reader.expect(slice.packets.back());
  for (size_t i = 0; i < slice.packets.size(); ++i) {
    step();
    const ByteView data = reader.read(slice.packets[i]), preamble = i ? ByteView() : ByteView(slice.preamble);
    av.clear_packet(packet.get());
    check(av.size_packet(packet.get(), static_cast<int>(preamble.size() + data.size())) >= 0,
          "a packet is too large");
    std::ranges::copy(data, std::ranges::copy(preamble, packet->data).out);
    packet->pts = slice.display_indices[i];
    feed(packet.get());
  }
  feed(nullptr);
  check(wanted == slice.wanted.end() && (!slice.counted || count == std::ssize(slice.packets)),
        "a picture is missing");
}

}  // namespace clipfeed::libav
