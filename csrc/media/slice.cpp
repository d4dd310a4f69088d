#include "media/slice.h"

#include <set>

#include "media/cursor.h"
#include "media/limits.h"

namespace clipfeed::media {
namespace {

// Streams that do not repeat their parameter sets still send them far more often than this.
constexpr int max_look_back = 256;

// A stretch of packets in decode order, and the frames wanted from it by packet.
struct Run {
  uint32_t start = 0, last = 0;
  std::map<uint32_t, std::vector<uint32_t>> wanted;
};

// Other decoders remember tables, or which encoder's faults they are working around, as H.264's does in
// 4:4:4.
bool forgets_at_a_flush(const Coding& coding) {
  if (coding.has_units()) return coding.chroma_format != 3;
  return coding.codec == "vp8" || coding.codec == "vp9" || coding.codec == "av1";
}

class Planner {
 public:
  Planner(const Track& track, PacketReader& reader)
      : track_(track), packets_(track.packets), reader_(reader) {}

  std::vector<Slice> plan(const std::vector<uint32_t>& frames, bool Picture::* can_start) {
    Run all;
    for (const uint32_t frame : std::set(frames.begin(), frames.end())) {
      all.wanted[track_.frames.at(frame)].push_back(frame);
    }
    // First by the container's flags, so that each stretch is fetched in one piece; then by the headers.
    std::vector<Run> flagged, runs;
    for (auto& [packet, shown] : all.wanted) add(flagged, {flagged_key(packet), packet, {{packet, shown}}});
    for (Run& run : flagged) {
      reader_.expect(run.last + (track_.order_unknown ? 1 : 0));
      reader_.read(run.start);
      run.start = step_back(run.start, can_start);
      add(runs, std::move(run));
    }
    std::vector<Slice> slices;
    for (const Run& run : runs) slices.push_back(is_counted(run) ? take_all(run) : take_needed(run));
    return slices;
  }

 private:
  // The last keyframe at or before the packet, in both decode and display order.
  uint32_t flagged_key(uint32_t packet) const {
    auto key = std::upper_bound(track_.keys.begin() + 1, track_.keys.end(), packet) - 1;
    while (key != track_.keys.begin() && packets_[*key].pts > packets_[packet].pts) --key;
    return *key;
  }

  // The nearest keyframe, from `key` back, that has a property; failing that, the first.
  uint32_t step_back(uint32_t key, bool Picture::* property) {
    auto at = std::lower_bound(track_.keys.begin(), track_.keys.end(), key);
    while (at != track_.keys.begin() && !(peek(track_, reader_, *at).*property)) --at;
    return *at;
  }

  // Runs that touch become one, except in HEVC, where decord2 fails on a second IDR picture.
  void add(std::vector<Run>& runs, Run run) const {
    const uint32_t reach = track_.coding.is_hevc() ? 0 : 1;
    while (!runs.empty() && run.start <= runs.back().last + reach) {
      Run earlier = std::move(runs.back());
      runs.pop_back();
      earlier.start = std::min(earlier.start, run.start);
      earlier.last = run.last;
      earlier.wanted.merge(run.wanted);
      run = std::move(earlier);
    }
    runs.push_back(std::move(run));
  }

  // Rising timestamps are the display order unless B pictures occur. One just after the run counts too.
  bool is_counted(const Run& run) {
    if (!track_.order_unknown) return false;
    const uint32_t last = std::min(run.last + 1, last_packet());
    reader_.expect(last);
    for (uint32_t i = run.start; i <= last; ++i) {
      if (packets_[i].missing) return true;
      if (packets_[i].size > 0 && examine(track_, reader_, i).bidirectional) return true;
    }
    return false;
  }

  Slice take_all(const Run& run) {
    Slice slice;
    slice.counted = true;
    const uint32_t start = step_back(run.start, &Picture::idr);
    begin(slice, start);
    for (uint32_t i = start; i <= std::min(run.last + max_reorder_depth, last_packet()); ++i) {
      if (packets_[i].size > 0) slice.packets.push_back(i);
    }
    return finish(std::move(slice), run);
  }

  Slice take_needed(const Run& run) {
    Slice slice;
    begin(slice, run.start);
    slice.leaves_no_trace = slice.preamble.empty() && forgets_at_a_flush(track_.coding);
    reader_.expect(run.last);
    for (uint32_t i = run.start; i <= run.last; ++i) {
      if (packets_[i].size == 0) continue;
      const Picture picture = examine(track_, reader_, i);
      const bool leading = packets_[i].pts < packets_[run.start].pts;
      const bool decodable = !leading || picture.radl || (track_.coding.is_h264() && slice.starts_on_idr);
      const bool needed = i == run.start || picture.reference || !picture.parameter_sets.empty();
      if (!run.wanted.contains(i) && !(decodable && needed)) continue;
      slice.packets.push_back(i);
      slice.has_radl |= picture.radl;
      slice.leaves_no_trace &= picture.parameter_sets.empty();
      note_sequence(slice, picture);
    }
    return finish(std::move(slice), run);
  }

  // Carries over what the decoder would have learnt from the packets before the start.
  void begin(Slice& slice, uint32_t start) {
    Picture picture = peek(track_, reader_, start);
    slice.starts_on_idr = picture.idr;
    int looks = 0;
    for (uint32_t i = start; i-- > 0 && picture.sequence_unit.empty() && looks < max_look_back;) {
      if (!packets_[i].parameter_sets) continue;
      ++looks;
      picture = peek_past_damage(i);
      slice.preamble.insert(slice.preamble.begin(), picture.parameter_sets.begin(),
                            picture.parameter_sets.end());
      note_sequence(slice, picture);
    }
    // FFmpeg needs x264's version, from the first packet, to decode the 4:4:4 of its older releases.
    if (track_.coding.chroma_format == 3 && start != track_.keys.front()) {
      append(slice.preamble, peek_past_damage(track_.keys.front()).encoder_note);
    }
  }

  Picture peek_past_damage(uint32_t packet) {
    try {
      return peek(track_, reader_, packet);
    } catch (const FormatError&) {
      return {};  // the window does not depend on this packet's picture
    }
  }

  void note_sequence(Slice& slice, const Picture& picture) const {
    if (picture.sequence_unit.empty() || picture.sequence_unit == track_.coding.sequence_unit) return;
    slice.changes_sequence = true;
    Coding(track_.coding).adopt_sequence(picture.sequence_unit);  // refuses a size past the limit
  }

  Slice finish(Slice slice, const Run& run) const {
    std::vector<int64_t> timestamps;
    for (const uint32_t packet : slice.packets) {
      timestamps.push_back(packets_[packet].pts);
      slice.size += packets_[packet].size;
    }
    const std::vector<uint32_t> order = display_order(timestamps);
    slice.display_indices.resize(order.size());
    for (uint32_t display_index = 0; display_index < order.size(); ++display_index) {
      slice.display_indices[order[display_index]] = display_index;
      const auto shown = run.wanted.find(slice.packets[order[display_index]]);
      if (shown != run.wanted.end()) slice.wanted[display_index] = shown->second;
    }
    if (slice.wanted.size() != run.wanted.size())
      throw FormatError("it is damaged: a frame has no packet to decode");
    return slice;
  }

  uint32_t last_packet() const { return static_cast<uint32_t>(packets_.size() - 1); }

  const Track& track_;
  const std::vector<Packet>& packets_;
  PacketReader& reader_;
};

}  // namespace

std::vector<Slice> plan_slices(const Track& track, PacketReader& reader, const std::vector<uint32_t>& frames,
                               bool strict) {
  return Planner(track, reader)
      .plan(frames, strict && track.coding.is_h264() ? &Picture::idr : &Picture::entry_point);
}

}  // namespace clipfeed::media
