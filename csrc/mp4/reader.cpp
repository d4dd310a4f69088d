#include "mp4/reader.h"

#include <cmath>
#include <set>

#include "io/read_ahead.h"
#include "media/limits.h"
#include "media/packet_reader.h"
#include "mp4/description.h"
#include "mp4/samples.h"
#include "mp4/sound.h"
#include "mp4/timing.h"
#include "mp4/top_level.h"

namespace clipfeed::mp4 {
namespace {

std::array<double, 4> read_matrix(Cursor& in) {
  std::array<double, 9> m{};
  for (double& value : m) value = in.i32() / 65536.0;
  return {m[0], m[1], m[3], m[4]};
}

// Pictures for chapters are stored as a video track too.
std::vector<Box> video_tracks(const Box& moov) {
  std::set<uint32_t> chapters;
  moov.each_child([&](const Box& trak) {
    const auto references = trak.type == "trak" ? trak.find("tref") : std::nullopt;
    const auto ids = references ? references->find("chap") : std::nullopt;
    for (Cursor in(ids ? ids->body : ByteView()); in.size() >= 4;) chapters.insert(in.u32());
  });
  std::vector<Box> found;
  moov.each_child([&](const Box& trak) {
    if (trak.type != "trak") return;
    if (!found.empty() && !(trak.find("tkhd") && trak.find("mdia"))) return;  // it can do no harm
    FullBox handler(trak.get("mdia").get("hdlr")), header(trak.get("tkhd"));
    handler.u32();
    const uint32_t kind = handler.u32();
    const bool is_video = kind == 0x76696465 || kind == 0x70696374;  // "vide", or "pict" in an animated AVIF
    if (is_video && !chapters.contains(after_dates(header))) found.push_back(trak);
  });
  if (found.empty()) throw FormatError("it has no video track");
  return found;
}

// A track of one picture is a poster.
bool moves(const Box& trak) {
  const Box stbl = trak.get("mdia").get("minf").get("stbl");
  const auto compact = stbl.find("stz2");
  FullBox sizes(compact ? *compact : stbl.get("stsz"));
  sizes.u32();
  return sizes.u32() > 1;
}

// Returns the track's id.
uint32_t read_display(const Box& trak, const std::array<double, 4>& movie, media::Track& track) {
  FullBox header(trak.get("tkhd"));
  const uint32_t id = after_dates(header);
  header.u32();
  header.time();
  header.take(16);
  const auto own = read_matrix(header);
  track.matrix = {own[0] * movie[0] + own[1] * movie[2], own[0] * movie[1] + own[1] * movie[3],
                  own[2] * movie[0] + own[3] * movie[2], own[2] * movie[1] + own[3] * movie[3]};

  // Without a pasp box, a stretching matrix or a display size of its own gives the pixels' shape.
  media::Coding& coding = track.coding;
  const double width = header.u32() >> 16, height = header.u32() >> 16;
  const double stretch =
      std::hypot(track.matrix[0], track.matrix[1]) / std::hypot(track.matrix[2], track.matrix[3]);
  const double resize = width * coding.height / (height * coding.width);
  const bool merely_turned = width == coding.height && height == coding.width;
  for (const double aspect : {stretch, merely_turned ? 1 : resize}) {
    if (coding.pixel_aspect == 0 && std::isnormal(aspect) && std::abs(aspect - 1) > 0.01)
      coding.pixel_aspect = aspect;
  }
  return id;
}

}  // namespace

std::optional<media::Track> read_track(ByteSource& source, bool remote, bool with_sound) {
  TopLevel file(source);
  if (!file.looks_like_mp4()) return {};
  const auto index = file.next("moov");
  if (!index && file.holds_image) return {};
  if (!index) throw FormatError("it has no index (moov box); its recording or download did not finish");
  const Box moov{"moov", *index};
  if (moov.find("cmov")) return {};

  const std::vector<Box> tracks = video_tracks(moov);
  const auto mvex = moov.find("mvex");
  const auto moving = mvex ? tracks.end() : std::ranges::find_if(tracks, moves);
  const Box trak = moving != tracks.end() ? *moving : tracks.front(), mdia = trak.get("mdia"),
            stbl = mdia.get("minf").get("stbl");
  auto coding = read_description(stbl.get("stsd"));
  if (!coding || stbl.find("stz2")) return {};
  media::Track track;
  track.in_mp4 = true;
  track.coding = std::move(*coding);
  media::check_frame_size(track.coding.width, track.coding.height);

  FullBox movie_header(moov.get("mvhd")), media_header(mdia.get("mdhd"));
  const double movie_scale = std::max(after_dates(movie_header), 1u), scale = after_dates(media_header);
  if (scale == 0) throw FormatError("its header is damaged: the video track has no timescale");
  track.tick = 1 / scale;
  movie_header.time();
  movie_header.take(16);
  const uint32_t track_id = read_display(trak, read_matrix(movie_header), track);
  track.coding.read_extradata();

  SampleCollector samples(track, source.size());
  samples.read_tables(stbl);
  const size_t in_tables = track.packets.size();
  if (in_tables > 0) track.edits = read_edits(trak, scale / movie_scale);  // FFmpeg cuts no fragments
  SoundFinder sound(with_sound ? moov : Box{}, file.end(), source.size());
  if (mvex) {
    samples.read_fragment_defaults(*mvex);
    ReadAhead blocks(source, small_fragment);
    TopLevel rest(remote ? blocks : source, file.end());
    while (const auto moof = rest.next("moof")) {
      samples.read_fragment({"moof", *moof}, rest.start, track_id);
      sound.add_fragment({"moof", *moof}, rest.start);
    }
    track.truncated = rest.cut_short;
    if (track.truncated) samples.forget_unordered();
    if (track.packets.size() > in_tables && !track.edits.empty()) track.edits.back().end = INT64_MAX;
  }
  if (mvex && track.packets.size() < 2 && tracks.size() > 1) return {};  // a poster, seen only now
  if (track.packets.empty()) throw FormatError("its video track has no frames");

  // avc1 and hvc1 promise to keep their parameter sets in the header. We check only where that is cheap.
  const bool in_band = track.coding.has_units() && (!remote || !track.coding.tag.ends_with("c1"));
  for (media::Packet& packet : track.packets) {
    packet.missing |= packet.offset > source.size() || packet.size > source.size() - packet.offset;
    packet.hidden = packet.size == 0;
    packet.key &= !packet.hidden;
    packet.parameter_sets = packet.key && in_band;
  }
  media::RangeReader reader(track, source, remote);
  if (!media::number_frames(track, reader)) return {};
  track.sound = sound.found();
  if (track.sound && in_tables == 0) {  // the edit list cuts nothing here, but it still moves the track
    const auto edits = read_edits(trak, scale / movie_scale);
    if (!edits.empty()) track.anchors.front().second += edits.front().shift * track.tick;
  }
  return track;
}

}  // namespace clipfeed::mp4
