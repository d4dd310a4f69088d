#include "media/track.h"

#include <numeric>

#include "media/ending.h"
#include "media/limits.h"
#include "media/packet_reader.h"

namespace clipfeed::media {
namespace {

// Decoders start at the first picture that allows it, even if the container does not flag it.
void flag_first_entry_point(Track& track, PacketReader& reader) {
  constexpr uint32_t max_looks = 300;  // each may be a request
  for (uint32_t i = 0; i < track.packets.size() && i < max_looks && !track.packets[i].key; ++i) {
    try {
      const Picture picture = peek(track, reader, i);
      if (!picture.entry_point) continue;
      track.packets[i].key = true;
      track.packets[i].parameter_sets = !picture.parameter_sets.empty();
      return;
    } catch (const FormatError&) {
      // Nothing can start here.
    }
  }
}

// The container's orientation wins over the stream's, as in FFmpeg.
void adopt_messages(Track& track, const Messages& messages) {
  if (messages.orientation && track.matrix == identity_matrix) track.matrix = *messages.orientation;
  if (messages.transfer) track.coding.colour.transfer = *messages.transfer;
}

// A cut may stamp HEVC's first keyframe later than pictures that display after it, which would then pass for
// leading ones. Its time is put right if no edit shows it. Otherwise only a decoder knows the order.
bool restamp_late_start(Track& track, PacketReader& reader) {
  const uint32_t first = track.keys.front();
  const size_t end = track.keys.size() > 1 ? track.keys[1] : track.packets.size();
  Packet& key = track.packets[first];
  const int64_t stamped = key.pts;
  for (uint32_t i = first + 1; i < end; ++i) {
    const Packet& packet = track.packets[i];
    if (packet.pts > key.pts || packet.missing || packet.size == 0) continue;
    if (peek(track, reader, i).trailing && packet.pts < stamped) key.pts = packet.pts - 1;
  }
  const auto starts_later = [&](const Edit& edit) { return edit.begin > stamped; };
  return key.pts == stamped || (!track.edits.empty() && std::ranges::all_of(track.edits, starts_later));
}

// Hides what a decoder cannot show: all before the first keyframe, and its undecodable leading pictures.
bool hide_broken_start(Track& track, PacketReader& reader) {
  Coding& coding = track.coding;
  const uint32_t first = track.keys.front();
  const uint32_t end = track.keys.size() > 1 ? track.keys[1] : static_cast<uint32_t>(track.packets.size());
  const auto leads = [&](uint32_t i) { return i < first || track.packets[i].pts < track.packets[first].pts; };
  if (!coding.has_units()) {  // these decoders differ in what they make of such a start
    for (uint32_t i = 0; i < end; ++i) {
      if (leads(i) && !track.packets[i].hidden) return false;
    }
    return true;
  }

  Picture key;
  key.idr = true;
  try {
    key = peek(track, reader, first);
  } catch (const FormatError&) {
    // Damage here is reported by the reads that need this packet. The rest of the video may be fine.
  }
  if (!key.sequence_unit.empty()) coding.adopt_sequence(key.sequence_unit);
  adopt_messages(track, key.messages);
  adopt_messages(track, coding.messages);
  if (coding.sequence_unit.empty() || !key.entry_point || key.irregular) return false;
  if (track.order_unknown && coding.may_reorder && !key.idr) return false;
  for (uint32_t i = 0; i < end; ++i) {
    if (!leads(i) || (i > first && track.packets[i].missing)) continue;
    track.packets[i].hidden |= i < first || !(coding.is_h264() ? key.idr : peek(track, reader, i).radl);
  }
  return true;
}

void apply_edits(Track& track, const std::vector<uint32_t>& shown) {
  const auto pts = [&](uint32_t packet) { return track.packets[packet].pts; };
  const auto position = [&](int64_t time) {
    return std::partition_point(shown.begin(), shown.end(),
                                [&](uint32_t packet) { return pts(packet) < time; });
  };
  if (track.edits.empty()) track.edits.push_back({INT64_MIN, INT64_MAX});
  uint64_t count = 0;
  for (const Edit& edit : track.edits)
    count += static_cast<uint64_t>(position(edit.end) - position(edit.begin));
  check_frame_count(count, max_frames);
  if (count > max_edit_repeats * shown.size())
    throw FormatError("its edit list repeats the video past the limit");

  for (const Edit& edit : track.edits) {
    const auto begin = position(edit.begin), end = position(edit.end);
    if (begin == end) continue;
    track.anchors.emplace_back(track.duration, (static_cast<double>(pts(*begin)) + edit.shift) * track.tick);
    const auto seconds = [&](int64_t time) {
      return track.duration + static_cast<double>(time - pts(*begin)) * track.tick;
    };
    for (auto packet = begin; packet != end; ++packet) {
      track.frames.push_back(*packet);
      track.times.push_back(seconds(pts(*packet)));
    }
    const int64_t last = pts(end[-1]), step = end - 1 == shown.begin() ? 0 : last - pts(end[-2]);
    track.duration = seconds(end != shown.end() ? pts(*end) : last + (step > 0 ? step : track.last_duration));
    if (end != shown.end()) continue;
    const int64_t stated = edit.end < last + track.last_duration ? edit.end - last : track.last_duration;
    const auto times = std::span(track.times).last(static_cast<size_t>(end - begin));
    if (const auto ending = unusual_ending(times, static_cast<double>(stated) * track.tick, false)) {
      track.duration = times.back() + *ending;
    }
  }
}

}  // namespace

std::vector<uint32_t> display_order(const std::vector<int64_t>& timestamps) {
  std::vector<uint32_t> order(timestamps.size());
  std::iota(order.begin(), order.end(), 0u);
  std::stable_sort(order.begin(), order.end(),
                   [&](uint32_t a, uint32_t b) { return timestamps[a] < timestamps[b]; });
  return order;
}

bool number_frames(Track& track, PacketReader& reader) {
  if (track.coding.has_units()) flag_first_entry_point(track, reader);
  int64_t latest = INT64_MIN;
  for (uint32_t i = 0; i < track.packets.size(); ++i) {
    const Packet& packet = track.packets[i];
    track.truncated |= packet.missing;
    if (packet.key) track.keys.push_back(i);
    if (packet.key && packet.pts < latest) return false;  // the clock restarts, as in joined recordings
    latest = std::max(latest, packet.pts);
    if (track.coding.codec == "mpeg4" && packet.size <= mpeg4_placeholder_bytes) return false;
  }
  if (track.keys.empty() || (track.coding.is_hevc() && !restamp_late_start(track, reader))) return false;
  std::vector<int64_t> timestamps(track.packets.size());
  std::ranges::transform(track.packets, timestamps.begin(), &Packet::pts);
  std::vector<uint32_t> order = display_order(timestamps);
  for (uint32_t display_index = 0; display_index < order.size(); ++display_index) {
    if (order[display_index] > display_index)
      track.reorder_depth = std::max(track.reorder_depth, order[display_index] - display_index);
  }
  track.order_unknown = track.reorder_depth == 0;
  if (track.reorder_depth > max_reorder_depth) return false;
  if (!hide_broken_start(track, reader)) return false;
  track.order_unknown &= track.coding.may_reorder;
  check_frame_size(track.coding.width, track.coding.height);

  std::erase_if(order, [&](uint32_t packet) { return track.packets[packet].hidden; });
  apply_edits(track, order);
  if (track.frames.empty()) throw FormatError("its video track shows no frames");
  return true;
}

std::vector<uint32_t> keyframes(const Track& track) {
  std::vector<uint32_t> found;
  for (uint32_t frame = 0; frame < track.frames.size(); ++frame) {
    if (track.packets[track.frames[frame]].key) found.push_back(frame);
  }
  return found;
}

}  // namespace clipfeed::media
