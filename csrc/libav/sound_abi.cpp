#include "libav/sound_abi.h"

namespace clipfeed::libav {

SoundFunctions::SoundFunctions(const std::function<uintptr_t(const char*)>& address_of)
    : Functions(Library(address_of).functions()) {
  const auto link = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(address_of(name));
  };
  link(new_io, "avio_alloc_context");
  link(free_io, "avio_context_free");
  link(free, "av_free");
  link(new_container, "avformat_alloc_context");
  link(find_format, "av_find_input_format");
  link(open_container, "avformat_open_input");
  link(close_container, "avformat_close_input");
  link(study_streams, "avformat_find_stream_info");
  link(add_index_entry, "av_add_index_entry");
  link(seek, "av_seek_frame");
  link(read_packet, "av_read_frame");
  link(find_decoder_by_id, "avcodec_find_decoder");
  link(get_number, "av_opt_get_int");
  link(get_layout, "av_opt_get_chlayout");
  link(default_layout, "av_channel_layout_default");
  link(clear_layout, "av_channel_layout_uninit");
  link(side_data, "av_frame_get_side_data");
  link(sample_size, "av_get_bytes_per_sample");
  link(is_planar, "av_sample_fmt_is_planar");
  link(new_resampler, "swr_alloc_set_opts2");
  link(free_resampler, "swr_free");
  link(open_resampler, "swr_init");
  link(resample, "swr_convert");
  link(add_silence, "swr_inject_silence");
}

}  // namespace clipfeed::libav
