#include "media/table.h"

#include <bit>
#include <cmath>

#include "media/cursor.h"
#include "media/limits.h"

namespace clipfeed::media {
namespace {

void require(bool fine) {
  if (!fine) throw FormatError("its stored packet table is damaged");
}

// Signed numbers of seven bits to a byte.
struct Writer {
  void number(int64_t value) {
    uint64_t rest = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
    for (; rest > 127; rest >>= 7) out.push_back(static_cast<uint8_t>(rest | 128));
    out.push_back(static_cast<uint8_t>(rest));
  }
  void real(double value) { append_number(out, std::bit_cast<uint64_t>(value), 8); }
  void bytes(const auto& data) {
    number(std::ssize(data));
    out.insert(out.end(), data.begin(), data.end());
  }
  Bytes out;
};

struct Reader {
  int64_t number(int64_t least = INT64_MIN, int64_t most = INT64_MAX) {
    uint64_t rest = 0, byte = 128;
    for (int shift = 0; byte > 127; shift += 7) {
      require(shift < 64);
      rest |= ((byte = in.u8()) & 127) << shift;
    }
    const auto value = static_cast<int64_t>(rest >> 1 ^ (0 - (rest & 1)));
    require(value >= least && value <= most);
    return value;
  }
  int small() { return static_cast<int>(number(0, INT32_MAX)); }
  // Each item takes at least a byte.
  size_t count() {
    return static_cast<size_t>(number(0, static_cast<int64_t>(std::min<uint64_t>(in.size(), max_frames))));
  }
  double real() {
    const auto value = std::bit_cast<double>(in.u64());
    require(std::isfinite(value));
    return value;
  }
  template <class Result>
  Result bytes() {
    const ByteView data = in.take(static_cast<uint64_t>(number(0)));
    return Result(data.begin(), data.end());
  }
  Cursor in;
};

// What a frame's time is, unless an edit list has joined several stretches.
double plain_time(const Track& track, size_t frame) {
  return static_cast<double>(track.packets[track.frames[frame]].pts - track.packets[track.frames[0]].pts) *
         track.tick;
}

void read_coding(Reader& in, Coding& coding) {
  coding.codec = in.bytes<std::string>();
  coding.tag = in.bytes<std::string>();
  coding.extradata = in.bytes<Bytes>();
  coding.read_extradata();
  const Bytes sequence = in.bytes<Bytes>();
  require(coding.has_units() ? coding.is_sequence(sequence) : sequence.empty());
  if (coding.has_units()) coding.adopt_sequence(sequence);
  coding.width = in.small();
  coding.height = in.small();
  require(coding.width > 0 && coding.height > 0);
  check_frame_size(coding.width, coding.height);
  coding.colour = {in.small(), in.small(), in.small(), in.small() != 0};
  coding.pixel_aspect = in.real();
}

}  // namespace

Bytes write_table(const Track& track) {
  const Coding& coding = track.coding;
  const Colour& colour = coding.colour;
  Writer out;
  out.bytes(coding.codec);
  out.bytes(coding.tag);
  out.bytes(coding.extradata);
  out.bytes(coding.sequence_unit);
  for (const int value :
       {coding.width, coding.height, colour.primaries, colour.transfer, colour.matrix, +colour.full_range})
    out.number(value);
  out.real(coding.pixel_aspect);
  for (const double value : track.matrix) out.real(value);
  out.real(track.tick);
  out.real(track.duration);
  out.number(track.reorder_depth);
  out.number(track.order_unknown);
  out.number(track.in_mp4);

  out.number(std::ssize(track.packets));
  Packet before;
  for (const Packet& packet : track.packets) {
    out.number(static_cast<int64_t>(packet.offset - before.offset - before.size));
    out.number(packet.size);
    out.number(packet.pts - before.pts);
    out.number(packet.key | packet.hidden << 1 | packet.missing << 2 | packet.parameter_sets << 3);
    before = packet;
  }
  out.number(std::ssize(track.frames));
  bool plain = true;
  for (size_t frame = 0; frame < track.frames.size(); ++frame) {
    out.number(int64_t{track.frames[frame]} - (frame ? track.frames[frame - 1] : 0));
    plain &= track.times[frame] == plain_time(track, frame);
  }
  out.number(plain);
  for (size_t frame = 0; !plain && frame < track.times.size(); ++frame) out.real(track.times[frame]);
  return std::move(out.out);
}

Track read_table(ByteView table) {
  Reader in{Cursor(table)};
  Track track;
  read_coding(in, track.coding);
  for (double& value : track.matrix) value = in.real();
  track.tick = in.real();
  track.duration = in.real();
  track.reorder_depth = static_cast<uint32_t>(in.number(0, max_reorder_depth));
  track.order_unknown = in.number(0, 1);
  track.in_mp4 = in.number(0, 1);

  Packet before;
  for (size_t left = in.count(); left > 0; --left) {
    Packet packet;
    packet.offset = before.offset + before.size + static_cast<uint64_t>(in.number());
    packet.size = static_cast<uint32_t>(in.number(0, UINT32_MAX));
    packet.pts = before.pts + in.number(-2 * max_timestamp - before.pts, 2 * max_timestamp - before.pts);
    const int64_t flags = in.number(0, 15);
    packet.key = flags & 1;
    packet.hidden = flags & 2;
    packet.missing = flags & 4;
    packet.parameter_sets = flags & 8;
    require(packet.missing || packet.offset < uint64_t{1} << 62);
    if (packet.key) track.keys.push_back(static_cast<uint32_t>(track.packets.size()));
    track.packets.push_back(before = packet);
  }
  int64_t packet = 0;
  for (size_t left = in.count(); left > 0; --left) {
    packet += in.number(-packet, std::ssize(track.packets) - 1 - packet);
    track.frames.push_back(static_cast<uint32_t>(packet));
  }
  require(!track.keys.empty() && !track.frames.empty());
  const bool plain = in.number(0, 1);
  for (size_t frame = 0; frame < track.frames.size(); ++frame)
    track.times.push_back(plain ? plain_time(track, frame) : in.real());
  return track;
}

}  // namespace clipfeed::media
