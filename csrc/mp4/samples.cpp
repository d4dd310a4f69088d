#include "mp4/samples.h"

#include <bit>

#include "media/limits.h"

namespace clipfeed::mp4 {
namespace {

// Offsets past any file stay there, and never wrap round.
uint64_t after(uint64_t offset, uint64_t size) { return offset + size < offset ? UINT64_MAX : offset + size; }

}  // namespace

void SampleCollector::read_tables(const Box& stbl) {
  read_sizes(stbl);
  if (track_.packets.empty()) return;
  read_offsets(stbl);
  read_times(stbl);
  const auto stss = stbl.find("stss");
  for (media::Packet& packet : track_.packets) packet.key = !stss;
  if (!stss) return;
  FullBox keys(*stss);
  for (uint32_t left = keys.count(4); left > 0; --left) {
    const uint32_t index = keys.u32() - 1;
    if (index < track_.packets.size()) track_.packets[index].key = true;
  }
}

void SampleCollector::read_sizes(const Box& stbl) {
  FullBox sizes(stbl.get("stsz"));
  const uint32_t common = sizes.u32();
  const uint32_t count = common ? sizes.u32() : sizes.count(4);
  media::check_frame_count(count, file_size_);
  track_.packets.resize(count);
  for (media::Packet& packet : track_.packets) packet.size = common ? common : sizes.u32();
}

void SampleCollector::read_offsets(const Box& stbl) {
  const auto wide = stbl.find("co64");
  const size_t offset_size = wide ? 8 : 4;
  FullBox chunks(wide ? *wide : stbl.get("stco")), layout(stbl.get("stsc"));
  uint32_t runs = layout.count(12), per_chunk = 0;
  auto packet = track_.packets.begin();
  for (uint32_t chunk = 0, count = chunks.count(offset_size); chunk < count; ++chunk) {
    for (; runs > 0 && Cursor(layout.rest()).u32() <= chunk + 1; --runs) {
      layout.u32();
      per_chunk = layout.u32();
      layout.u32();
    }
    uint64_t offset = chunks.number(offset_size);
    for (uint32_t i = 0; i < per_chunk && packet != track_.packets.end(); ++i, ++packet) {
      packet->offset = offset;
      offset = after(offset, packet->size);
    }
  }
  if (packet != track_.packets.end())
    throw FormatError("its header is damaged: some packets belong to no chunk");
}

void SampleCollector::read_times(const Box& stbl) {
  FullBox durations(stbl.get("stts"));
  uint32_t runs = durations.count(8), left = 0, duration = 1;
  for (media::Packet& packet : track_.packets) {
    for (; left == 0 && runs > 0; --runs) {
      left = durations.u32();
      duration = durations.u32();
    }
    if (left > 0) --left;  // a short table's last run goes on
    packet.pts = decode_time_;
    advance(duration);
  }
  const auto ctts = stbl.find("ctts");
  if (!ctts) return;
  FullBox shifts(*ctts);
  auto packet = track_.packets.begin();
  for (runs = shifts.count(8); runs > 0; --runs) {
    left = shifts.u32();
    const int32_t shift = shifts.i32();  // signed whatever the version, as writers mean it
    for (; left > 0 && packet != track_.packets.end(); --left, ++packet) packet->pts += shift;
  }
}

void SampleCollector::advance(uint32_t duration) {
  track_.last_duration = duration > INT32_MAX ? 1 : duration;  // some writers store small negative numbers
  decode_time_ += track_.last_duration;
}

void SampleCollector::read_fragment_defaults(const Box& mvex) {
  mvex.each_child([&](const Box& box) {
    if (box.type != "trex") return;
    FullBox in(box);
    const uint32_t track_id = in.u32();
    in.u32();
    defaults_[track_id] = {in.u32(), in.u32(), in.u32()};
  });
}

void SampleCollector::read_fragment(const Box& moof, uint64_t offset, uint32_t track_id) {
  uint64_t position = offset;  // by default a track's data follows the previous track's
  moof.each_child([&](const Box& traf) {
    if (traf.type != "traf") return;
    FullBox header(traf.get("tfhd"));
    const uint32_t id = header.u32();
    const auto known = defaults_.find(id);
    Defaults defaults = known == defaults_.end() ? Defaults{} : known->second;
    const uint64_t base = header.flags & 1 ? header.u64() : header.flags & 0x20000 ? offset : position;
    if (header.flags & 2) header.u32();
    if (header.flags & 8) defaults.duration = header.u32();
    if (header.flags & 0x10) defaults.size = header.u32();
    if (header.flags & 0x20) defaults.flags = header.u32();
    if (const auto tfdt = traf.find("tfdt"); tfdt && id == track_id) {
      decode_time_ = static_cast<int64_t>(FullBox(*tfdt).time());
      if (decode_time_ < -media::max_timestamp || decode_time_ > media::max_timestamp) {
        throw FormatError("its header is damaged: a fragment starts at an impossible time");
      }
    }
    position = base;
    traf.each_child([&](const Box& box) {
      if (box.type == "trun") position = read_run(FullBox(box), defaults, base, position, id == track_id);
    });
  });
}

void SampleCollector::forget_unordered() {
  for (media::Packet& packet : track_.packets) packet.missing |= packet.pts >= decode_time_ + least_shift_;
}

uint64_t SampleCollector::read_run(FullBox trun, const Defaults& defaults, uint64_t base, uint64_t position,
                                   bool wanted) {
  const uint32_t count = trun.u32();
  if (trun.flags & 1) position = base + static_cast<uint64_t>(int64_t{trun.i32()});
  const uint32_t first_flags = trun.flags & 4 ? trun.u32() : defaults.flags;
  Cursor in(trun.take(uint64_t{count} * 4 * static_cast<uint64_t>(std::popcount(trun.flags & 0xF00))));
  if (!wanted && !(trun.flags & 0x200)) return after(position, uint64_t{count} * defaults.size);
  if (wanted) media::check_frame_count(track_.packets.size() + count, file_size_);
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t duration = trun.flags & 0x100 ? in.u32() : defaults.duration;
    const uint32_t size = trun.flags & 0x200 ? in.u32() : defaults.size;
    const uint32_t flags = trun.flags & 0x400 ? in.u32() : i == 0 ? first_flags : defaults.flags;
    const int32_t shift = trun.flags & 0x800 ? in.i32() : 0;
    if (wanted) {
      constexpr uint32_t depends_on_others = 0x1010000;
      track_.packets.push_back({.offset = position,
                                .pts = decode_time_ + shift,
                                .size = size,
                                .key = !(flags & depends_on_others)});
      least_shift_ = std::min(least_shift_, shift);
      advance(duration);
    }
    position = after(position, size);
  }
  return position;
}

}  // namespace clipfeed::mp4
