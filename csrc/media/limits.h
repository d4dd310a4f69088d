// Limits above anything real. Input past them is refused before anything is allocated for it.
#pragma once

#include <cstdint>
#include <string>

#include "io/byte_source.h"

namespace clipfeed::media {

constexpr int64_t max_frame_side = 32768;
constexpr int64_t max_frame_pixels = int64_t{1} << 27;  // just above 16K
constexpr uint64_t max_frames = uint64_t{1} << 24;      // 77 hours at 60 frames a second
constexpr uint64_t max_header_bytes = uint64_t{1} << 30;
constexpr uint64_t max_packet_bytes = uint64_t{1} << 29;
constexpr uint64_t max_edit_repeats = 1000;
constexpr int64_t max_timestamp = int64_t{1} << 60;  // leaves room for sums
constexpr uint32_t max_reorder_depth = 16;           // as in H.264 and HEVC

inline void check_frame_size(int64_t width, int64_t height) {
  if (width > max_frame_side || height > max_frame_side || width * height > max_frame_pixels) {
    throw FormatError("its frames are " + std::to_string(width) + "x" + std::to_string(height) +
                      ", past the limit of " + std::to_string(max_frame_side) + " a side and " +
                      std::to_string(max_frame_pixels) + " pixels");
  }
}

// Some tables describe any number of frames in a few bytes. No real frame takes less than a byte of the file.
inline void check_frame_count(uint64_t count, uint64_t file_size) {
  const std::string claim = "its index claims " + std::to_string(count) + " frames, ";
  if (count > max_frames) throw FormatError(claim + "past the limit of " + std::to_string(max_frames));
  if (count > file_size) throw FormatError(claim + "more than the file has bytes");
}

}  // namespace clipfeed::media
