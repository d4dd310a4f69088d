#include "mp4/excerpt.h"

#include "mp4/compose.h"
#include "mp4/top_level.h"

namespace clipfeed::mp4 {
namespace {

struct Chunk {
  uint64_t offset, bytes;
  uint32_t samples, description;
};

struct Tables {
  void add_durations(uint32_t samples, uint32_t duration) {
    if (durations.empty() || durations.back() != duration) durations.insert(durations.end(), {0, duration});
    durations.end()[-2] += samples;
    count += samples;
    end += int64_t{samples} * duration;
    // FFmpeg makes a packet of each sample, except of those that last one tick.
    media::check_frame_count(durations.size() == 2 && duration == 1 ? count >> 7 : count, UINT64_MAX);
  }

  int64_t start = 0, end = 0;
  uint64_t count = 0;
  uint32_t common_size = 0;
  std::vector<uint32_t> sizes, durations;  // the latter in runs: how many, how long
  std::vector<Chunk> chunks;
};

// How many samples end at or before this time.
uint64_t samples_before(const Box& stbl, int64_t time) {
  FullBox in(stbl.get("stts"));
  uint64_t sample = 0;
  for (uint32_t runs = in.count(8); runs > 0 && time > 0; --runs) {
    const int64_t count = in.u32(), duration = std::max(in.i32(), 0);
    if (count * duration > time) return sample + static_cast<uint64_t>(time / duration);
    sample += static_cast<uint64_t>(count);
    time -= count * duration;
  }
  return sample;
}

void cut_durations(const Box& stbl, uint64_t first, uint64_t stop, Tables& out) {
  FullBox in(stbl.get("stts"));
  uint64_t sample = 0;
  for (uint32_t runs = in.count(8); runs > 0 && sample < stop; --runs) {
    const uint64_t count = std::min<uint64_t>(in.u32(), stop - sample);
    const uint64_t before = std::min(count, first - std::min(first, sample));
    const auto duration = static_cast<uint32_t>(std::max(in.i32(), 0));
    if (before > 0) out.start = out.end += static_cast<int64_t>(before * duration);
    if (count > before) out.add_durations(static_cast<uint32_t>(count - before), duration);
    sample += count;
  }
}

void cut_tables(const Box& stbl, int64_t begin, int64_t end, Tables& out) {
  FullBox sizes(stbl.get("stsz"));
  const uint32_t common = out.common_size = sizes.u32(), total = common ? sizes.u32() : sizes.count(4);
  uint64_t first = samples_before(stbl, begin);
  const uint64_t stop =
      std::min<uint64_t>({samples_before(stbl, end) + 1, samples_before(stbl, INT64_MAX), total});
  if (first >= stop) return;

  const auto wide = stbl.find("co64");
  const size_t offset_size = wide ? 8 : 4;
  FullBox offsets(wide ? *wide : stbl.get("stco")), layout(stbl.get("stsc"));
  uint32_t runs = layout.count(12), per_chunk = 0, description = 1;
  uint64_t sample = 0;
  for (uint32_t chunk = 0, count = offsets.count(offset_size); sample < stop; ++chunk, sample += per_chunk) {
    if (chunk == count) throw FormatError("its header is damaged: some sound belongs to no chunk");
    for (; runs > 0 && Cursor(layout.rest()).u32() <= chunk + 1; --runs) {
      layout.u32();
      per_chunk = layout.u32();
      description = layout.u32();
    }
    if (sample + per_chunk <= first || per_chunk == 0) continue;
    // Old QuickTime files say 1 whatever a sample's size, so only whole chunks can be found in them.
    if (common == 1) first = std::min(first, sample);
    const uint64_t from = std::max(sample, first), to = std::min(sample + per_chunk, stop);
    Chunk cut{
        Cursor(offsets.rest().subspan(chunk * offset_size)).number(offset_size) + (from - sample) * common,
        (to - from) * common, static_cast<uint32_t>(to - from), description};
    for (uint64_t i = sample; !common && i < to; ++i) {
      const uint32_t size = Cursor(sizes.rest().subspan(4 * i)).u32();
      (i < from ? cut.offset : cut.bytes) += size;
      if (i >= from) out.sizes.push_back(size);
    }
    out.chunks.push_back(cut);
  }
  cut_durations(stbl, first, stop, out);
}

void cut_fragments(const SoundTrack& track, const media::SoundIndex& index, Blocks& file, int64_t begin,
                   int64_t end, Tables& out) {
  const auto& marks = index.marks;
  const auto after = [&](int64_t time) {
    return std::ranges::upper_bound(marks, time, {}, &media::SoundIndex::Mark::first);
  };
  const auto to = after(end), from = std::max(after(begin), marks.begin() + 1) - 1;
  if (to == marks.begin()) return;
  const uint64_t stop = to == marks.end() ? file.size() : to->second;
  file.expect(from->second, stop - from->second);

  media::Track found;
  SampleCollector samples(found, file.size());
  samples.read_fragment_defaults(*track.mvex);
  samples.resume_at(from->first);
  for (TopLevel boxes(file, from->second);
       boxes.end() < stop &&
       (found.packets.empty() || found.packets.back().pts < std::min(end, index.last));) {
    const auto moof = boxes.next("moof", stop);
    if (boxes.cut_short) throw FormatError("it is truncated: some of its sound is missing");
    if (!moof) break;
    samples.read_fragment({"moof", *moof}, boxes.start, track.id);
  }
  if (!found.packets.empty() && FullBox(track.stbl.get("stsd")).u32() != 1)
    throw FormatError("its fragments may change the coding of its sound, which is unsupported");

  for (size_t i = 0; i < found.packets.size() && found.packets[i].pts <= end; ++i) {
    const media::Packet& packet = found.packets[i];
    const int64_t next = i + 1 < found.packets.size() ? found.packets[i + 1].pts : samples.decode_time();
    if (next <= begin) continue;
    if (out.count == 0) out.start = out.end = packet.pts;
    if (next - out.end > INT32_MAX) throw FormatError("its header is damaged: the clock of its sound jumps");
    if (out.common_size) out.sizes.assign(out.count, std::exchange(out.common_size, 0));
    out.sizes.push_back(packet.size);
    out.add_durations(1, static_cast<uint32_t>(std::max<int64_t>(next - out.end, 1)));
    if (out.chunks.empty() || out.chunks.back().offset + out.chunks.back().bytes != packet.offset)
      out.chunks.push_back({packet.offset, 0, 0, 1});
    out.chunks.back().bytes += packet.size;
    ++out.chunks.back().samples;
  }
  if (!out.sizes.empty() && std::ranges::count(out.sizes, out.sizes[0]) == std::ssize(out.sizes) &&
      out.sizes[0] > 1) {
    out.common_size = out.sizes[0];  // FFmpeg needs this for PCM
    out.sizes.clear();
  }
}

Bytes write_header(const SoundTrack& track, const Tables& tables, uint64_t shift) {
  const auto count = [](size_t size) { return static_cast<uint32_t>(size); };
  Bytes layout, offsets;
  for (uint32_t number = 0; const Chunk& chunk : tables.chunks) {
    media::append(layout, words({++number, chunk.samples, chunk.description}));
    media::append_number(offsets, chunk.offset + shift, 8);
  }
  const ByteView description = track.stbl.get("stsd").body;
  const Bytes stbl =
      box("stbl", {box("stsd", {Bytes(description.begin(), description.end())}),
                   box("stts", {words({0, count(tables.durations.size() / 2)}), words(tables.durations)}),
                   box("stsc", {words({0, count(tables.chunks.size())}), layout}),
                   box("stsz", {words({0, tables.common_size, count(tables.count)}), words(tables.sizes)}),
                   box("co64", {words({0, count(tables.chunks.size())}), offsets})});
  const Bytes clock = words({0, 0, 0, track.timescale, 0});
  const Bytes mdia = box("mdia", {box("mdhd", {clock, Bytes(4)}),
                                  box("hdlr", {Bytes(8), text("soun"), Bytes(13)}), box("minf", {stbl})});
  Bytes header = box("ftyp", {text("isom"), Bytes(4)});
  media::append(header, box("moov", {box("mvhd", {clock, Bytes(80)}), box("trak", {mdia})}));
  media::append(header, Bytes{0, 0, 0, 0, 'm', 'd', 'a', 't'});  // to the end
  return header;
}

}  // namespace

Excerpt cut_sound(const SoundTrack& track, const media::SoundIndex& index, Blocks& file, int64_t begin,
                  int64_t end) {
  Tables tables;
  if (begin < track.tabled_ticks) cut_tables(track.stbl, begin, end, tables);
  if (tables.count > file.size())
    throw FormatError("its header is damaged: its sound has more samples than bytes");
  if (track.mvex && !index.marks.empty()) cut_fragments(track, index, file, begin, end, tables);
  if (tables.count == 0) return {};
  for (const Chunk& chunk : tables.chunks) {
    const bool sized = tables.common_size != 1;
    if (chunk.offset > file.size() || (sized && chunk.bytes > file.size() - chunk.offset))
      throw FormatError("it is truncated: some of its sound is missing");
    file.expect(chunk.offset, sized ? chunk.bytes : 4 * chunk.bytes);
  }
  return {write_header(track, tables, write_header(track, tables, 0).size()), tables.start};
}

}  // namespace clipfeed::mp4
