// The FFmpeg that PyAV has loaded. The extension does not link to it.
#pragma once

#include <functional>
#include <new>
#include <stdexcept>
#include <type_traits>

#include "libav/abi.h"

namespace clipfeed::libav {

using Read = int(void*, uint8_t*, int);
using Seek = int64_t(void*, int64_t, int);

// Our name, FFmpeg's, and the type. One list serves the declarations, the linking and the check of the ABI.
// clang-format off
#define CLIPFEED_LIBAV_FUNCTIONS(X) \
  X(codec_version, avcodec_version, unsigned()) \
  X(util_version, avutil_version, unsigned()) \
  X(describe_error, av_strerror, int(int, char*, size_t)) \
  X(allocate_zeros, av_mallocz, void*(size_t)) \
  X(free, av_free, void(void*)) \
  X(set_option, av_opt_set, int(void*, const char*, const char*, int)) \
  X(get_number, av_opt_get_int, int(void*, const char*, int, int64_t*)) \
  X(get_layout, av_opt_get_chlayout, int(void*, const char*, int, Layout*)) \
  X(find_decoder, avcodec_find_decoder_by_name, const Codec*(const char*)) \
  X(find_decoder_by_id, avcodec_find_decoder, const Codec*(int)) \
  X(find_encoder, avcodec_find_encoder_by_name, const Codec*(const char*)) \
  X(new_context, avcodec_alloc_context3, void*(const Codec*)) \
  X(free_context, avcodec_free_context, void(void**)) \
  X(new_parameters, avcodec_parameters_alloc, Parameters*()) \
  X(free_parameters, avcodec_parameters_free, void(Parameters**)) \
  X(apply_parameters, avcodec_parameters_to_context, int(void*, const Parameters*)) \
  X(read_parameters, avcodec_parameters_from_context, int(Parameters*, const void*)) \
  X(open, avcodec_open2, int(void*, const Codec*, void*)) \
  X(send, avcodec_send_packet, int(void*, const Packet*)) \
  X(receive, avcodec_receive_frame, int(void*, Frame*)) \
  X(flush, avcodec_flush_buffers, void(void*)) \
  X(send_frame, avcodec_send_frame, int(void*, const Frame*)) \
  X(receive_packet, avcodec_receive_packet, int(void*, Packet*)) \
  X(new_packet, av_packet_alloc, Packet*()) \
  X(free_packet, av_packet_free, void(Packet**)) \
  X(size_packet, av_new_packet, int(Packet*, int)) \
  X(clear_packet, av_packet_unref, void(Packet*)) \
  X(new_frame, av_frame_alloc, Frame*()) \
  X(free_frame, av_frame_free, void(Frame**)) \
  X(clear_frame, av_frame_unref, void(Frame*)) \
  X(size_frame, av_frame_get_buffer, int(Frame*, int)) \
  X(side_data, av_frame_get_side_data, SideData*(const Frame*, int)) \
  X(format_name, av_get_pix_fmt_name, const char*(int)) \
  X(format_named, av_get_pix_fmt, int(const char*)) \
  X(new_scaler, sws_alloc_context, void*()) \
  X(free_scaler, sws_free_context, void(void**)) \
  X(scale, sws_scale_frame, int(void*, Frame*, const Frame*)) \
  X(new_io, avio_alloc_context, Io*(uint8_t*, int, int, void*, Read*, void*, Seek*)) \
  X(free_io, avio_context_free, void(Io**)) \
  X(new_container, avformat_alloc_context, Container*()) \
  X(find_format, av_find_input_format, const void*(const char*)) \
  X(open_container, avformat_open_input, int(Container**, const char*, const void*, void*)) \
  X(close_container, avformat_close_input, void(Container**)) \
  X(study_streams, avformat_find_stream_info, int(Container*, void*)) \
  X(add_index_entry, av_add_index_entry, int(Stream*, int64_t, int64_t, int, int, int)) \
  X(seek, av_seek_frame, int(Container*, int, int64_t, int)) \
  X(read_packet, av_read_frame, int(Container*, Packet*)) \
  X(default_layout, av_channel_layout_default, void(Layout*, int)) \
  X(clear_layout, av_channel_layout_uninit, void(Layout*)) \
  X(sample_size, av_get_bytes_per_sample, int(int)) \
  X(is_planar, av_sample_fmt_is_planar, int(int)) \
  X(new_resampler, swr_alloc_set_opts2, int(void**, const Layout*, int, int, const Layout*, int, int, int, void*)) \
  X(free_resampler, swr_free, void(void**)) \
  X(open_resampler, swr_init, int(void*)) \
  X(resample, swr_convert, int(void*, float* const*, int, const uint8_t* const*, int)) \
  X(add_silence, swr_inject_silence, int(void*, int))
// clang-format on

struct UnknownRelease : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// FFmpeg reports a lack of memory. It also does when a damaged file states an absurd size.
struct NoMemory : std::runtime_error {
  NoMemory() : std::runtime_error("it is damaged: FFmpeg reports 'Cannot allocate memory'") {}
};

struct Library {
  // Throws UnknownRelease for one whose structures have not been checked against ours.
  explicit Library(const std::function<uintptr_t(const char*)>& address_of);

  // Throws FormatError or NoMemory for a negative status.
  void check(int status) const;

#define CLIPFEED_DECLARE(ours, theirs, Type) std::add_pointer_t<Type> ours;
  CLIPFEED_LIBAV_FUNCTIONS(CLIPFEED_DECLARE)
#undef CLIPFEED_DECLARE
};

template <class Object>
class Owned {
 public:
  Owned(Object* object, void (*release)(Object**)) : object_(object), release_(release) {
    if (!object) throw std::bad_alloc();
  }
  Owned(const Owned&) = delete;
  Owned(Owned&& other) noexcept : object_(std::exchange(other.object_, nullptr)), release_(other.release_) {}
  ~Owned() { release_(&object_); }
  Object* get() const { return object_; }
  Object* operator->() const { return object_; }

 private:
  Object* object_;
  void (*release_)(Object**);
};

}  // namespace clipfeed::libav
