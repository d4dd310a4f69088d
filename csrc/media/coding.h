// How a track is coded.
#pragma once

#include <optional>
#include <string>

#include "media/h264.h"
#include "media/messages.h"

namespace clipfeed::media {

// The inherited fields hold the container's word until the stream's own sequence header replaces it.
struct Coding : Sequence {
  std::string codec;  // FFmpeg's name
  std::string tag;    // the container's four characters
  Bytes extradata;

  // For H.264 and HEVC.
  int nal_length_size = 0;
  int top_temporal_layer = 7;
  Bytes sequence_unit;
  std::optional<H264Sequence> h264;
  Messages messages;  // those in the extradata

  bool is_h264() const { return codec == "h264"; }
  bool is_hevc() const { return codec == "hevc"; }
  bool has_units() const { return is_h264() || is_hevc(); }
  int unit_type(ByteView unit) const { return is_h264() ? unit[0] & 31 : unit[0] >> 1 & 63; }
  bool is_sequence(ByteView unit) const { return unit.size() > 2 && unit_type(unit) == (is_h264() ? 7 : 33); }
  bool is_hevc_message(ByteView unit) const { return is_hevc() && unit.size() > 2 && unit_type(unit) == 39; }

  void read_extradata();
  void adopt_sequence(ByteView unit);
};

}  // namespace clipfeed::media
