// Holds what csrc/libav declares by hand against FFmpeg's own headers. It only has to compile.
extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswresample/swresample.h>
#include <libswscale/swscale.h>
}

#include <algorithm>

#include "libav/library.h"

namespace clipfeed::libav {
namespace {

// Types that are laid out and passed alike. We spell an enum as an int, and an opaque pointer as void*.
template <class Ours, class Theirs>
constexpr bool alike =
    sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
    std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
template <>
constexpr bool alike<void, void> = true;

template <class Ours, class... Our, class Theirs, class... Their>
constexpr bool called_alike(Ours (*)(Our...), Theirs (*)(Their...)) {
  return alike<Ours, Theirs> && (alike<Our, Their> && ...);
}

#define CHECK_FUNCTION(ours, theirs, Type) \
  static_assert(called_alike(decltype(Library::ours)(), decltype (&theirs)()), #theirs);
CLIPFEED_LIBAV_FUNCTIONS(CHECK_FUNCTION)

#define CHECK(Ours, ours, Theirs, theirs)                           \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                alike<decltype(Ours::ours), decltype(Theirs::theirs)>)

CHECK(Rational, num, AVRational, num);
CHECK(Rational, den, AVRational, den);

CHECK(Parameters, type, AVCodecParameters, codec_type);
CHECK(Parameters, codec_id, AVCodecParameters, codec_id);
CHECK(Parameters, tag, AVCodecParameters, codec_tag);
CHECK(Parameters, extradata, AVCodecParameters, extradata);
CHECK(Parameters, extradata_size, AVCodecParameters, extradata_size);
CHECK(Parameters, side_data, AVCodecParameters, coded_side_data);
CHECK(Parameters, side_data_count, AVCodecParameters, nb_coded_side_data);
CHECK(Parameters, format, AVCodecParameters, format);
CHECK(Parameters, bit_rate, AVCodecParameters, bit_rate);
CHECK(Parameters, coded_bits, AVCodecParameters, bits_per_coded_sample);
CHECK(Parameters, raw_bits, AVCodecParameters, bits_per_raw_sample);
CHECK(Parameters, profile, AVCodecParameters, profile);
CHECK(Parameters, level, AVCodecParameters, level);
CHECK(Parameters, width, AVCodecParameters, width);
CHECK(Parameters, height, AVCodecParameters, height);
CHECK(Parameters, pixel_aspect, AVCodecParameters, sample_aspect_ratio);
CHECK(Parameters, frame_rate, AVCodecParameters, framerate);
CHECK(Parameters, field_order, AVCodecParameters, field_order);
CHECK(Parameters, range, AVCodecParameters, color_range);
CHECK(Parameters, primaries, AVCodecParameters, color_primaries);
CHECK(Parameters, transfer, AVCodecParameters, color_trc);
CHECK(Parameters, matrix, AVCodecParameters, color_space);
CHECK(Parameters, chroma_location, AVCodecParameters, chroma_location);
CHECK(Parameters, reorder_depth, AVCodecParameters, video_delay);

CHECK(Codec, name, AVCodec, name);
CHECK(Codec, long_name, AVCodec, long_name);
CHECK(Codec, type, AVCodec, type);
CHECK(Codec, id, AVCodec, id);

CHECK(Packet, buffer, AVPacket, buf);
CHECK(Packet, pts, AVPacket, pts);
CHECK(Packet, dts, AVPacket, dts);
CHECK(Packet, data, AVPacket, data);
CHECK(Packet, size, AVPacket, size);
CHECK(Packet, stream, AVPacket, stream_index);
CHECK(Packet, flags, AVPacket, flags);
CHECK(Packet, side_data, AVPacket, side_data);
CHECK(Packet, side_data_count, AVPacket, side_data_elems);
CHECK(Packet, duration, AVPacket, duration);

CHECK(Frame, data, AVFrame, data);
CHECK(Frame, strides, AVFrame, linesize);
CHECK(Frame, extended_data, AVFrame, extended_data);
CHECK(Frame, width, AVFrame, width);
CHECK(Frame, height, AVFrame, height);
CHECK(Frame, samples, AVFrame, nb_samples);
CHECK(Frame, format, AVFrame, format);
CHECK(Frame, picture_type, AVFrame, pict_type);
CHECK(Frame, pixel_aspect, AVFrame, sample_aspect_ratio);
CHECK(Frame, pts, AVFrame, pts);
CHECK(Frame, flags, AVFrame, flags);
CHECK(Frame, range, AVFrame, color_range);
CHECK(Frame, primaries, AVFrame, color_primaries);
CHECK(Frame, transfer, AVFrame, color_trc);
CHECK(Frame, matrix, AVFrame, colorspace);
CHECK(Frame, chroma_location, AVFrame, chroma_location);
CHECK(Frame, decode_errors, AVFrame, decode_error_flags);

CHECK(SideData, type, AVFrameSideData, type);
CHECK(SideData, data, AVFrameSideData, data);
CHECK(SideData, size, AVFrameSideData, size);

CHECK(Layout, order, AVChannelLayout, order);
CHECK(Layout, channels, AVChannelLayout, nb_channels);
CHECK(Layout, mask, AVChannelLayout, u.mask);
CHECK(Layout, opaque, AVChannelLayout, opaque);

CHECK(Stream, options, AVStream, av_class);
CHECK(Stream, index, AVStream, index);
CHECK(Stream, id, AVStream, id);
CHECK(Stream, parameters, AVStream, codecpar);
CHECK(Stream, own, AVStream, priv_data);
CHECK(Stream, tick, AVStream, time_base);
CHECK(Stream, start, AVStream, start_time);
CHECK(Stream, duration, AVStream, duration);
CHECK(Stream, frames, AVStream, nb_frames);
CHECK(Stream, disposition, AVStream, disposition);
CHECK(Stream, discard, AVStream, discard);

CHECK(Io, options, AVIOContext, av_class);
CHECK(Io, buffer, AVIOContext, buffer);

CHECK(Container, options, AVFormatContext, av_class);
CHECK(Container, format, AVFormatContext, iformat);
CHECK(Container, output_format, AVFormatContext, oformat);
CHECK(Container, own, AVFormatContext, priv_data);
CHECK(Container, io, AVFormatContext, pb);
CHECK(Container, flags, AVFormatContext, ctx_flags);
CHECK(Container, count, AVFormatContext, nb_streams);
CHECK(Container, streams, AVFormatContext, streams);

static_assert(sizeof(Layout) == sizeof(AVChannelLayout));  // the only one that we allocate
static_assert(offsetof(AVInputFormat, name) == 0);

static_assert(padding == AV_INPUT_BUFFER_PADDING_SIZE);
static_assert(again == AVERROR(EAGAIN));
static_assert(no_memory == AVERROR(ENOMEM));
static_assert(ended == AVERROR_EOF);
static_assert(no_timestamp == AV_NOPTS_VALUE);
static_assert(search_children == AV_OPT_SEARCH_CHILDREN);
static_assert(full_range == AVCOL_RANGE_JPEG);
static_assert(unspecified_colour == AVCOL_SPC_UNSPECIFIED);
static_assert(unspecified_colour == AVCOL_PRI_UNSPECIFIED);
static_assert(unspecified_colour == AVCOL_TRC_UNSPECIFIED);
static_assert(unspecified_chroma == AVCHROMA_LOC_UNSPECIFIED);
static_assert(planar_float == AV_SAMPLE_FMT_FLTP);
static_assert(Parameters::video == AVMEDIA_TYPE_VIDEO);
static_assert(Parameters::audio == AVMEDIA_TYPE_AUDIO);
static_assert(Frame::corrupt == AV_FRAME_FLAG_CORRUPT);
static_assert(Frame::key == AV_FRAME_FLAG_KEY);
static_assert(Frame::interlaced == AV_FRAME_FLAG_INTERLACED);
static_assert(Frame::top_field_first == AV_FRAME_FLAG_TOP_FIELD_FIRST);
static_assert(SideData::colour_profile == AV_FRAME_DATA_ICC_PROFILE);
static_assert(SideData::display_matrix == AV_FRAME_DATA_DISPLAYMATRIX);
static_assert(SideData::skip_samples == AV_FRAME_DATA_SKIP_SAMPLES);
static_assert(Layout::in_mask_order == AV_CHANNEL_ORDER_NATIVE);
static_assert(Stream::discard_all == AVDISCARD_ALL);
static_assert(Container::seek_byte == AVSEEK_FLAG_BYTE);
static_assert(Stream::cover_art == AV_DISPOSITION_ATTACHED_PIC);
static_assert(Io::ask_size == AVSEEK_SIZE);
static_assert(Container::seek_backward == AVSEEK_FLAG_BACKWARD);
static_assert(Container::index_keyframe == AVINDEX_KEYFRAME);

static_assert(std::ranges::count(known_releases, std::pair<unsigned, unsigned>(LIBAVCODEC_VERSION_MAJOR,
                                                                               LIBAVUTIL_VERSION_MAJOR)));

}  // namespace
}  // namespace clipfeed::libav
