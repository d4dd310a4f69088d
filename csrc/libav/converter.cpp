#include "libav/converter.h"

#include <string>

#include "io/byte_source.h"

namespace clipfeed::libav {

Converter::Converter(const Library& av) : av_(av) {}

std::optional<pixels::Image> Converter::in_place(const Frame& frame) const {
  const std::string_view format = name_of(frame);
  const bool quartered = format == "yuv420p" || format == "yuvj420p";
  if (!quartered && format != "yuv422p" && format != "yuvj422p") return {};
  const bool full = frame.range == full_range || format.starts_with("yuvj");
  pixels::Image image{{}, pixels::yuv_matrix(frame.matrix, full), quartered};
  if (!image.matrix || frame.height % 2 || frame.flags & Frame::interlaced) return {};
  for (size_t i = 0; i < 3; ++i) image.planes[i] = {frame.data[i], frame.strides[i]};
  return image;
}

pixels::Image Converter::to_rgb(Frame& frame, bool mask) {
  Frame* from = &frame;
  if (mask && name_of(frame).starts_with("yuv")) {  // FFmpeg's quick way to RGB makes 253 of white
    if (!grey_) grey_.emplace(new_stage());
    from = &convert(frame, *grey_, "gray");
  }
  if (!rgb_) rgb_.emplace(new_stage());
  const Frame& rgb = convert(*from, *rgb_, "rgb24");
  pixels::Image image;
  image.planes[0] = {rgb.data[0], rgb.strides[0]};
  return image;
}

Converter::Stage Converter::new_stage() const {
  Stage stage{{av_.new_scaler(), av_.free_scaler}, {av_.new_frame(), av_.free_frame}};
  av_.check(av_.set_option(stage.scaler.get(), "sws_flags", "bilinear", 0));
  av_.check(av_.set_option(stage.scaler.get(), "threads", "1", 0));
  return stage;
}

Frame& Converter::convert(Frame& frame, Stage& stage, const char* format) const {
  Frame& out = *stage.out.get();
  if (!out.data[0] || out.width != frame.width || out.height != frame.height) {
    av_.clear_frame(&out);
    out.width = frame.width;
    out.height = frame.height;
    out.format = av_.format_named(format);
    av_.check(av_.size_frame(&out, 0));
  }
  // With a transfer function or primaries, swscale would map the colours too, or refuse them.
  frame.transfer = frame.primaries = out.transfer = out.primaries = unspecified_colour;
  out.flags = frame.flags;
  out.range = frame.range;
  out.matrix = frame.matrix;
  out.chroma_location = frame.chroma_location;
  const int status = av_.scale(stage.scaler.get(), &out, &frame);
  if (status == no_memory) throw NoMemory();
  if (status < 0) {
    throw FormatError("its colours are unsupported: FFmpeg cannot convert " + std::string(name_of(frame)) +
                      " with matrix " + std::to_string(frame.matrix) + " of ITU-T H.273 to RGB");
  }
  return out;
}

std::string_view Converter::name_of(const Frame& frame) const {
  const char* name = av_.format_name(frame.format);
  return name ? name : "";
}

}  // namespace clipfeed::libav
