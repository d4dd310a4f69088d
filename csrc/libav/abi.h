// The parts of FFmpeg's structures that we touch. Everything else is set through named options.
// tests/native/abi_check.cpp holds every member and constant against the real headers.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace clipfeed::libav {

// The major versions of libavcodec and libavutil in FFmpeg 8 and 9, which PyAV 17 to 19 come with.
inline constexpr std::pair<unsigned, unsigned> known_releases[] = {{62, 60}, {63, 61}};
inline constexpr size_t padding = 64;  // that decoders may read past their input

inline constexpr int again = -EAGAIN, no_memory = -ENOMEM, ended = -0x20464F45;  // the last spells "EOF "
inline constexpr int64_t no_timestamp = INT64_MIN;
inline constexpr int search_children = 1;  // for an option
inline constexpr int full_range = 2, unspecified_colour = 2, unspecified_chroma = 0;

struct Rational {
  int num, den;
};

struct Parameters {
  static constexpr int video = 0, audio = 1;

  int type, codec_id;
  uint32_t tag;
  uint8_t* extradata;
  int extradata_size;
  void* side_data;
  int side_data_count, format;
  int64_t bit_rate;
  int coded_bits, raw_bits, profile, level, width, height;
  Rational pixel_aspect, frame_rate;
  int field_order, range, primaries, transfer, matrix, chroma_location, reorder_depth;
};

struct Codec {
  const char *name, *long_name;
  int type, id;
};

struct Packet {
  void* buffer;
  int64_t pts, dts;
  uint8_t* data;
  int size, stream, flags;
  void* side_data;
  int side_data_count;
  int64_t duration;
};

struct Frame {
  static constexpr int corrupt = 1, key = 2, interlaced = 8, top_field_first = 16;

  uint8_t* data[8];
  int strides[8];
  uint8_t** extended_data;
  int width, height, samples, format, picture_type;
  Rational pixel_aspect;
  int64_t pts;
  std::byte before_flags[132];
  int flags, range, primaries, transfer, matrix, chroma_location;
  std::byte before_errors[20];
  int decode_errors;
};

struct SideData {
  static constexpr int display_matrix = 6, colour_profile = 15, skip_samples = 9;

  int type;
  uint8_t* data;
  size_t size;
};

struct Layout {
  static constexpr int in_mask_order = 1;

  int order, channels;
  uint64_t mask;
  void* opaque;
  bool operator==(const Layout&) const = default;
};

struct Stream {
  static constexpr int discard_all = 48, cover_art = 1 << 10;

  const void* options;
  int index, id;
  Parameters* parameters;
  void* own;
  Rational tick;
  int64_t start, duration, frames;
  int disposition, discard;
};

struct Io {
  static constexpr int ask_size = 0x10000;

  const void* options;
  uint8_t* buffer;
};

struct Container {
  static constexpr int seek_backward = 1, seek_byte = 2, index_keyframe = 1;

  const void* options;
  const char* const* format;  // its name comes first
  const void* output_format;
  void* own;
  Io* io;
  int flags;
  unsigned count;
  Stream** streams;
};

inline constexpr int planar_float = 8;  // a format of samples

}  // namespace clipfeed::libav
