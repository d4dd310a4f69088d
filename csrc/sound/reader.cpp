#include "sound/reader.h"

#include <cmath>
#include <deque>

#include "libav/sound_demuxer.h"
#include "media/limits.h"
#include "mp4/excerpt.h"

namespace clipfeed::sound {
namespace {

using namespace libav;

// A decoder needs time to settle, frames to overlap, and in MP3 the bytes that frames leave to later ones.
constexpr double settling = 0.5;
constexpr size_t overlapping_packets = 3, reservoir_bytes = 1024;
constexpr double lead = 1;          // seconds in which those are looked for
constexpr double post_roll = 0.3;   // for the filter, and to tell a gap from wobble
constexpr size_t most_edits = 256;  // each takes a decode of its own

struct Clock {
  double tick, zero = 0;
  std::optional<double> operator()(int64_t timestamp) const {
    return timestamp == no_timestamp ? std::nullopt
                                     : std::optional(zero + static_cast<double>(timestamp) * tick);
  }
};

int64_t ticks(double seconds, double tick) {
  constexpr auto most = static_cast<double>(media::max_timestamp);
  return std::llround(std::clamp(seconds / tick, -most, most));
}

void advance(SoundDemuxer& demuxer, std::optional<Owned<Packet>>& packet) {
  packet.reset();
  if (auto next = demuxer.next()) packet.emplace(std::move(*next));
}

// The packets from a window's pre-roll to its post-roll.
struct Packets {
  Packets(SoundDemuxer& demuxer, std::optional<Owned<Packet>> packet, const Clock& clock,
          const Window& window) {
    const double most = 2000 * (window.end() - window.start + 10);
    for (size_t early = 0, early_bytes = 0, bytes = 0; packet;) {
      const auto time = clock((*packet)->pts);
      if (time) first = first.value_or(*time), latest = *time;
      if (time > window.end() + post_roll) return;
      bytes += size(list.emplace_back(std::move(*packet)));
      if (time && *time <= window.start - settling) {
        early = list.size(), early_bytes = bytes;
        for (; early > overlapping_packets && early_bytes - size(list.front()) > reservoir_bytes; --early) {
          bytes = early_bytes -= size(list.front());
          list.pop_front();
        }
      }
      if (static_cast<double>(list.size()) > most || bytes > media::max_packet_bytes)
        throw FormatError("it is damaged: the clock of its sound does not advance");
      advance(demuxer, packet);
    }
  }
  static size_t size(const Owned<Packet>& packet) { return static_cast<size_t>(packet->size); }

  std::deque<Owned<Packet>> list;
  std::optional<double> first, latest;  // of all that were read
};

// When a track's first frame starts, and between which times it is heard.
struct Extent {
  double opening, begin, end = INFINITY;
};

void play(const Library& av, const Stream& stream, const Packets& packets, const Clock& clock,
          const Extent& extent, const Window& window) {
  SoundDecoder decoder(av, stream);
  std::vector<SoundFrame> frames;
  double time = -INFINITY, decoded = 0;
  for (size_t number = 0; const auto& packet : packets.list) {
    const size_t before = frames.size();
    time = clock(packet->pts).value_or(time);
    const bool may_be_cut = number++ < overlapping_packets && frames.empty() && number < packets.list.size();
    if (!decoder.decode(packet.get(), frames) && !may_be_cut) {
      if (time > window.end()) break;
      if (time > window.start - settling || !clock(packet->pts))
        throw FormatError("its sound is damaged near " + std::to_string(ticks(time - extent.begin, 1)) +
                          " s");
      frames.clear();
    }
    for (size_t i = before; i < frames.size(); ++i)
      decoded += static_cast<double>(frames[i].samples) / frames[i].format.rate;
    if (decoded > 2 * (window.end() - window.start) + 60)
      throw FormatError("it is damaged: the clock of its sound does not advance");
  }
  decoder.decode(nullptr, frames);

  std::vector<Stamp> stamps;
  for (size_t i = 0; i < frames.size(); ++i) {
    stamps.push_back({clock(frames[i].frame->pts), frames[i].samples, frames[i].format.rate,
                      i > 0 && frames[i].format != frames[i - 1].format});
  }
  // After a seek, Vorbis does not know how long its first frame is.
  if (stamps.size() > 1 && stamps[1].time && frames[0].delay == frames[0].samples) stamps[0].time.reset();
  const std::vector<Run> runs = find_runs(stamps, clock.tick, extent.opening);
  if (runs.empty() && !frames.empty()) throw FormatError("its sound has no timestamps");
  render(av, frames, runs, extent.begin, extent.end, window);
}

void read_mp4(const Library& av, Blocks& file, const mp4::SoundTrack& track, const media::SoundIndex& index,
              Window window) {
  const double tick = 1.0 / track.timescale, start = window.start;
  const int64_t opening = track.tabled_ticks || index.marks.empty() ? 0 : index.marks.front().first;
  for (size_t heard = 0; const media::Edit& edit : track.edits) {
    const Clock seconds{tick};
    const Extent extent{*seconds(opening), *seconds(std::max(edit.begin, opening)), *seconds(edit.end)};
    window.start = start - edit.shift * tick;
    const double begin = std::max(window.start, extent.begin), end = std::min(window.end(), extent.end);
    if (begin >= end) continue;
    if (++heard > most_edits)
      throw FormatError("its sound is past the limit of " + std::to_string(most_edits) +
                        " edits in one window");
    file.expect_nothing();
    auto excerpt =
        mp4::cut_sound(track, index, file, ticks(begin - lead, tick), ticks(end + post_roll, tick));
    if (excerpt.header.empty()) continue;
    SoundDemuxer demuxer(av, "mov", file, {}, std::move(excerpt.header));
    auto first = demuxer.next();
    if (!first) throw FormatError("it is damaged: its sound cannot be read");
    const Clock clock{demuxer.tick(), *seconds(excerpt.start)};
    play(av, demuxer.stream(), Packets(demuxer, std::move(first), clock, window), clock, extent, window);
  }
}

Extent extent_of(const Library& av, const Stream& stream, const Packet& first, const Clock& clock) {
  std::vector<SoundFrame> frames;
  SoundDecoder(av, stream).decode(&first, frames);
  const double delay = frames.empty() ? 0 : static_cast<double>(frames[0].delay) / frames[0].format.rate;
  double begin = clock(first.pts).value_or(0) + delay;
  // Matroska has taken the delay off its timestamps, but rounded.
  if (clock.tick == 0.001) begin = std::floor(begin / clock.tick + 0.501) * clock.tick;
  return {begin - delay, begin};
}

// False if the window starts too early to seek.
bool seek(SoundDemuxer& demuxer, Blocks& file, const media::SoundIndex& index, double from, double to,
          double opening) {
  const auto& marks = index.marks;
  const auto after = [&](double time) {
    return std::ranges::upper_bound(marks, ticks(time, demuxer.tick()), {}, &media::SoundIndex::Mark::first);
  };
  const auto next = after(from), past = after(to);
  const bool seeks = marks.empty() ? from > opening + lead : next != marks.begin();
  if (marks.empty()) {
    if (seeks) demuxer.seek(from);
    const double guess = 1.1 * index.byte_rate * (to - (seeks ? from : opening));
    file.expect(demuxer.position(), static_cast<uint64_t>(guess > 0 ? std::min(guess, 1e15) : 0));
  } else {
    const uint64_t start = seeks ? next[-1].second : demuxer.position();
    file.expect(start, std::max(start, past == marks.end() ? index.end : past->second) - start + (16 << 10));
    if (seeks) demuxer.seek(next[-1].first, start);
  }
  demuxer.end_at(index.end);
  return seeks;
}

void read_demuxed(const Library& av, const std::string& formats, Blocks& file, const media::SoundIndex& index,
                  const Window& window) {
  for (double back = lead;; back *= 4) {  // not every demuxer lands where it is told to
    file.expect_nothing();
    SoundDemuxer demuxer(av, formats, file, index);
    auto packet = demuxer.next();
    if (packet && index.start > 0) {
      demuxer.jump(index.start);
      advance(demuxer, packet);
    }
    if (!packet) throw FormatError("it is damaged: its sound cannot be read");
    const Clock clock{demuxer.tick()};
    const Extent extent = extent_of(av, demuxer.stream(), *packet->get(), clock);
    if (window.end() <= extent.begin) return;
    const double last = clock(index.last).value_or(0), from = std::min(window.start, last) - back;
    const double to = window.end() + post_roll;
    const bool sought = seek(demuxer, file, index, from, to, extent.opening);
    if (sought) advance(demuxer, packet);
    const Packets packets(demuxer, std::move(packet), clock, window);
    if (sought && !(packets.first && *packets.first <= window.start - settling)) continue;
    if (packets.latest < std::min(to, last - lead))
      throw FormatError("it is damaged or truncated: its sound ends early");
    return play(av, demuxer.stream(), packets, clock, extent, window);
  }
}

}  // namespace

void read_windows(const Library& av, const std::string& formats, ByteSource& source,
                  const media::SoundIndex& index, const std::vector<Window>& windows) {
  Blocks file(source);
  if (index.header_size == 0) {
    for (const Window& window : windows) read_demuxed(av, formats, file, index, window);
    return;
  }
  const Bytes header = source.read(index.header_offset, std::min(index.header_size, media::max_header_bytes));
  const mp4::SoundTrack track({"moov", header}, index.stream);
  for (const Window& window : windows) read_mp4(av, file, track, index, window);
}

}  // namespace clipfeed::sound
