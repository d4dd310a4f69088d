#include "mp4/reader.h"

#include <cmath>
#include <set>

#include "io/read_ahead.h"
#include "media/limits.h"
#include "media/packet_reader.h"
#include "mp4/description.h"
#include "mp4/samples.h"

namespace clipfeed::mp4 {
namespace {

constexpr int max_boxes_between_indexes = 4096;
constexpr uint64_t small_fragment = 256 << 10;  // fetching it costs less than a request to skip it

// Walks the top level, reading only box headers.
class TopLevel {
 public:
  explicit TopLevel(ByteSource& source, uint64_t from = 0) : source_(source), end_(from) {}

  bool looks_like_mp4() {
    static const std::set<std::string> openers{"ftyp", "styp", "moov", "mdat",
                                               "free", "skip", "wide", "pnot"};
    const auto header = header_here();
    return header && openers.contains(header->type);
  }

  // The body of the next whole box of this type.
  std::optional<Bytes> next(std::string_view type) {
    for (int boxes = 0; end_ < source_.size(); ++boxes) {
      if (boxes > max_boxes_between_indexes) {
        throw FormatError("it has more than the limit of " + std::to_string(max_boxes_between_indexes) +
                          " boxes in a row without an index");
      }
      const auto header = header_here();
      if (!header || header->size > source_.size() - end_) {
        cut_short = true;
        break;
      }
      start = end_;
      end_ += header->size;
      holds_image |= header->type == "meta";
      if (header->type != type) continue;
      if (header->size > media::max_header_bytes) {
        throw FormatError("its index is past the limit of " + std::to_string(media::max_header_bytes) +
                          " bytes");
      }
      return source_.read(start + header->header_size, header->size - header->header_size);
    }
    return {};
  }

  uint64_t end() const { return end_; }

  uint64_t start = 0;  // of the box last returned
  bool cut_short = false;
  bool holds_image = false;

 private:
  std::optional<BoxHeader> header_here() {
    return parse_box_header(source_.read(end_, 16), source_.size() - end_);
  }

  ByteSource& source_;
  uint64_t end_;
};

// The number after a header's two dates: a track's id, or a timescale.
uint32_t after_dates(FullBox& header) {
  header.time();
  header.time();
  return header.u32();
}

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

std::vector<media::Edit> read_edits(const Box& trak, double ticks_per_movie_tick) {
  const auto edts = trak.find("edts");
  const auto elst = edts ? edts->find("elst") : std::nullopt;
  if (!elst) return {};
  std::vector<media::Edit> edits;
  FullBox in(*elst);
  for (uint32_t left = in.count(in.version == 1 ? 20 : 12); left > 0; --left) {
    const double length = static_cast<double>(in.time()) * ticks_per_movie_tick;
    const int64_t begin = in.version == 1 ? static_cast<int64_t>(in.u64()) : in.i32();
    in.u32();
    if (begin < 0 || begin > media::max_timestamp) continue;  // a pause before the video starts
    const bool bounded = length > 0 && length < static_cast<double>(media::max_timestamp);
    edits.push_back({begin, bounded ? begin + std::llround(length) : INT64_MAX});
  }
  return edits;
}

}  // namespace

std::optional<media::Track> read_track(ByteSource& source, bool remote) {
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
  if (mvex) {
    samples.read_fragment_defaults(*mvex);
    ReadAhead blocks(source, small_fragment);
    TopLevel rest(remote ? blocks : source, file.end());
    while (const auto moof = rest.next("moof")) samples.read_fragment({"moof", *moof}, rest.start, track_id);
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
  return track;
}

}  // namespace clipfeed::mp4
