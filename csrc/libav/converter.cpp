#include "libav/converter.h"

#include <string>

#include "pixels/fields.h"

namespace clipfeed::libav {
namespace {

constexpr int bt709 = 1;

void copy_tags(const Frame& from, Frame& to) {
  to.flags = from.flags;
  to.range = from.range;
  to.matrix = from.matrix;
  to.chroma_location = from.chroma_location;
}

}  // namespace

bool Look::changes(int matrix, int transfer, int primaries, int width, int height) const {
  if (untagged_is_bt709 && pixels::is_untagged_hd(matrix, width, height)) return true;
  return !as_coded && (pixels::is_hdr(transfer) || pixels::is_wide(primaries));
}

Converter::Converter(const Library& av) : av_(av), progressive_(av.new_frame(), av.free_frame) {}

std::optional<pixels::Image> Converter::in_place(const Frame& frame) const {
  const PixelFormat format(name_of(frame));
  if (format.kind != PixelFormat::yuv || format.bits > 8 || format.shift_x != 1 || format.has_alpha)
    return {};
  const bool full = frame.range == full_range || format.is_full_range;
  pixels::Image image{{}, pixels::yuv_matrix(frame.matrix, full), format.shift_y};
  if (!image.matrix || frame.height % 2 || frame.flags & Frame::interlaced) return {};
  for (size_t i = 0; i < 3; ++i) image.planes[i] = {frame.data[i], frame.strides[i]};
  return image;
}

void Converter::write(Frame& coded, const Look& look, const std::vector<uint32_t>& frames,
                      const pixels::Writers& writers) {
  const PixelFormat format(name_of(coded));
  const bool mask = std::ranges::all_of(writers, &pixels::ClipWriter::is_mask);
  const bool corrects = !look.as_coded && !mask;  // a mask's levels must not be mixed or moved
  const auto* map =
      corrects && !format.is_grey ? pixels::ColourMap::of(coded.transfer, coded.primaries) : nullptr;
  if (look.untagged_is_bt709 && format.kind == PixelFormat::yuv &&
      pixels::is_untagged_hd(coded.matrix, coded.width, coded.height))
    coded.matrix = bt709;

  Frame* frame = &coded;
  if (format.has_alpha && !look.as_coded) frame = &flattened(*frame, mask);
  if (corrects && !look.keeps_fields && coded.flags & Frame::interlaced)
    frame = &deinterlaced(*frame, coded.flags & Frame::top_field_first);
  const auto write_all = [&](const auto& image) {
    for (pixels::ClipWriter* writer : writers) writer->write(frames, frame->width, frame->height, image);
  };
  if (map || (PixelFormat(name_of(*frame)).bits > 8 &&
              std::ranges::any_of(writers, &pixels::ClipWriter::is_floating))) {
    pixels::DeepImage image = deep_image(*frame);
    image.map = map;
    return write_all(image);
  }
  if (const auto image = in_place(*frame)) return write_all(*image);
  const Frame& rgb = name_of(*frame) == "rgb24" ? *frame : to_rgb(*frame, mask);
  pixels::Image image;
  image.planes[0] = {rgb.data[0], rgb.strides[0]};
  write_all(image);
}

Frame& Converter::to_rgb(Frame& frame, bool mask) {
  // FFmpeg's quick way from YUV to RGB makes 253 of white.
  return convert(mask && name_of(frame).starts_with("yuv") ? convert(frame, grey_, "gray") : frame, rgb_,
                 "rgb24");
}

// A picture is laid on white. A mask is its alpha, unless that is the same everywhere and so shows no shape.
Frame& Converter::flattened(Frame& frame, bool mask) {
  const Frame& rgba = name_of(frame) == "rgba" ? frame : convert(frame, rgba_, "rgba");
  const auto alpha = [&](ptrdiff_t x, ptrdiff_t y) { return rgba.data[0][y * rgba.strides[0] + 4 * x + 3]; };
  uint8_t least = 255, most = 0;
  for (int y = 0; y < frame.height; ++y) {
    for (int x = 0; x < frame.width; ++x)
      least = std::min(least, alpha(x, y)), most = std::max(most, alpha(x, y));
  }
  if (least == 255 || (mask && least == most && most > 0)) return frame;
  Frame& rgb = convert(frame, rgb_, "rgb24");
  for (ptrdiff_t y = 0; y < frame.height; ++y) {
    uint8_t* level = rgb.data[0] + y * rgb.strides[0];
    for (ptrdiff_t x = 0; x < frame.width; ++x) {
      const int cover = alpha(x, y);
      for (int channel = 0; channel < 3; ++channel, ++level)
        *level = static_cast<uint8_t>(mask ? cover : 255 - ((255 - *level) * cover + 127) / 255);
    }
  }
  return rgb;
}

Frame& Converter::deinterlaced(Frame& coded, bool top_first) {
  const PixelFormat given(name_of(coded));
  const bool is_usable = given.kind == PixelFormat::rgb24 || (given.is_planar() && !given.has_alpha);
  const Frame& frame = is_usable ? coded : convert(coded, rgb_, "rgb24");
  const PixelFormat format(name_of(frame));
  const auto bytes_of = [&](int plane) {
    return format.row_bytes(plane, frame.width) * static_cast<size_t>(format.rows(plane, frame.height));
  };
  rows_.resize(bytes_of(0) + static_cast<size_t>(format.planes() - 1) * bytes_of(1) + padding);
  Frame& out = *progressive_.get();
  out.width = frame.width;
  out.height = frame.height;
  out.format = frame.format;
  copy_tags(frame, out);
  out.flags = 0;
  uint8_t* to = rows_.data();
  for (int plane = 0; plane < format.planes(); to += bytes_of(plane++)) {
    const size_t row_bytes = format.row_bytes(plane, frame.width);
    pixels::deinterlace({frame.data[plane], frame.strides[plane]}, row_bytes,
                        format.rows(plane, frame.height), format.bits, top_first, to);
    out.data[plane] = to;
    out.strides[plane] = static_cast<int>(row_bytes);
  }
  return out;
}

pixels::DeepImage Converter::deep_image(Frame& frame) {
  const PixelFormat format(name_of(frame));
  pixels::DeepImage image{.planes = {},
                          .count = format.planes(),
                          .bits = format.bits,
                          .shift_x = format.shift_x,
                          .shift_y = format.shift_y};
  if (format.kind == PixelFormat::grey || format.kind == PixelFormat::gbr) {
    image.set_rgb();
  } else if (format.kind != PixelFormat::yuv ||
             !image.set_yuv(frame.matrix, frame.range == full_range || format.is_full_range)) {
    return deep_image(convert(frame, deep_, format.is_grey ? "gray16le" : "gbrp16le"));
  }
  for (int i = 0; i < image.count; ++i) {
    const int plane = format.kind == PixelFormat::gbr ? (i + 2) % 3 : i;
    image.planes[static_cast<size_t>(i)] = {frame.data[plane], frame.strides[plane]};
  }
  return image;
}

Frame& Converter::convert(Frame& frame, std::optional<Stage>& stage, const char* format) const {
  if (!stage) {
    stage.emplace(Stage{{av_.new_scaler(), av_.free_scaler}, {av_.new_frame(), av_.free_frame}});
    av_.check(av_.set_option(stage->scaler.get(), "sws_flags", "bilinear", 0));
    av_.check(av_.set_option(stage->scaler.get(), "threads", "1", 0));
  }
  Frame& out = *stage->out.get();
  if (!out.data[0] || out.width != frame.width || out.height != frame.height || name_of(out) != format) {
    av_.clear_frame(&out);
    out.width = frame.width;
    out.height = frame.height;
    out.format = av_.format_named(format);
    av_.check(av_.size_frame(&out, 0));
  }
  // With a transfer function or primaries, swscale would map the colours too, or refuse them.
  frame.transfer = frame.primaries = out.transfer = out.primaries = unspecified_colour;
  copy_tags(frame, out);
  const int status = av_.scale(stage->scaler.get(), &out, &frame);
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
