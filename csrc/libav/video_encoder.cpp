#include "libav/video_encoder.h"

namespace clipfeed::libav {

VideoEncoder::VideoEncoder(const Library& av, int width, int height, int matrix, const Options& options)
    : av_(av),
      codec_(av.find_encoder("libx264")),
      context_(av.new_context(codec_), av.free_context),
      frame_(av.new_frame(), av.free_frame),
      packet_(av.new_packet(), av.free_packet) {
  if (!codec_) throw FormatError("FFmpeg has no x264");
  const Owned<Parameters> parameters(av.new_parameters(), av.free_parameters);
  parameters->type = codec_->type;
  parameters->codec_id = codec_->id;
  parameters->format = frame_->format = av.format_named("yuv444p");
  parameters->width = frame_->width = width;
  parameters->height = frame_->height = height;
  parameters->range = frame_->range = full_range;
  parameters->matrix = frame_->matrix = matrix;
  av.check(av.apply_parameters(context_.get(), parameters.get()));
  for (const auto& [name, value] : options)
    av.check(av.set_option(context_.get(), name.c_str(), value.c_str(), search_children));
  av.check(av.open(context_.get(), codec_, nullptr));
  av.check(av.read_parameters(parameters.get(), context_.get()));
  extradata_.assign(parameters->extradata, parameters->extradata + parameters->extradata_size);
  av.check(av.size_frame(frame_.get(), 0));
  frame_->pts = 0;
}

pixels::Planes VideoEncoder::row(ptrdiff_t y) const {
  const auto in = [&](size_t plane) { return frame_->data[plane] + y * frame_->strides[plane]; };
  return {in(0), in(1), in(2)};
}

// x264 copies a picture as it takes it, so one frame serves for all.
void VideoEncoder::encode(const Take& take) {
  send(frame_.get(), take);
  ++frame_->pts;
}

void VideoEncoder::finish(const Take& take) { send(nullptr, take); }

void VideoEncoder::send(const Frame* frame, const Take& take) {
  av_.check(av_.send_frame(context_.get(), frame));
  for (int status;
       (status = av_.receive_packet(context_.get(), packet_.get())) != again && status != ended;) {
    av_.check(status);
    take({packet_->data, static_cast<size_t>(packet_->size)});
  }
}

}  // namespace clipfeed::libav
