#include "mp4/sound.h"

#include <charconv>

#include "io/read_ahead.h"
#include "mp4/channels.h"
#include "mp4/timing.h"
#include "mp4/top_level.h"

namespace clipfeed::mp4 {
namespace {

std::optional<Box> descend(std::optional<Box> box, std::initializer_list<std::string_view> path) {
  for (const std::string_view child : path) box = box ? box->find(child) : std::nullopt;
  return box;
}

// Apple's encoders state their delay in a tag, as the second of several hexadecimal numbers.
int64_t tagged_delay(const Box& moov) {
  const auto tags = moov.find("udta");
  const std::string_view text =
      tags ? std::string_view(reinterpret_cast<const char*>(tags->body.data()), tags->body.size()) : "";
  const size_t number = text.find(" 00000000 ", text.find("iTunSMPB"));
  uint16_t delay = 0;
  if (number != text.npos) std::from_chars(text.data() + number + 10, text.data() + text.size(), delay, 16);
  return delay;
}

struct Candidate {
  Box trak;
  int stream;
  bool enabled;
};

// The audio tracks that have samples, or may get them from fragments.
std::vector<Candidate> audio_tracks(const Box& moov) {
  std::vector<Candidate> found;
  const bool fragmented = moov.find("mvex").has_value();
  int count = 0;
  moov.each_child([&](const Box& trak) {
    if (trak.type != "trak") return;
    const int stream = count++;
    const auto handler = descend(trak, {"mdia", "hdlr"}), header = trak.find("tkhd");
    if (!handler || handler->body.size() < 12 || Cursor(handler->body.subspan(8)).u32() != 0x736F756E)
      return;  // "soun"
    const auto durations = descend(trak, {"mdia", "minf", "stbl", "stts"});
    if (!durations || durations->body.size() > 8 || fragmented)
      found.push_back({trak, stream, header && header->body.size() >= 4 && (header->body[3] & 1)});
  });
  return found;
}

// The first that is enabled, or else the first.
const Candidate& default_of(const std::vector<Candidate>& tracks) {
  if (tracks.empty()) throw FormatError("it has no audio track");
  const auto enabled = std::ranges::find_if(tracks, &Candidate::enabled);
  return enabled == tracks.end() ? tracks.front() : *enabled;
}

}  // namespace

SoundTrack::SoundTrack(const Box& moov, int stream) : mvex(moov.find("mvex")) {
  const auto tracks = audio_tracks(moov);
  const auto found = stream < 0 ? tracks.begin() : std::ranges::find(tracks, stream, &Candidate::stream);
  if (found == tracks.end()) throw FormatError("it has no audio track");
  const Box& trak = found->trak;
  const Box mdia = trak.get("mdia");
  stbl = mdia.get("minf").get("stbl");
  FullBox movie_header(moov.get("mvhd")), header(trak.get("tkhd")), media_header(mdia.get("mdhd"));
  id = after_dates(header);
  timescale = after_dates(media_header);
  if (timescale == 0) throw FormatError("its header is damaged: the audio track has no timescale");

  FullBox durations(stbl.get("stts"));
  for (uint32_t runs = durations.count(8); runs > 0; --runs) {
    const int64_t count = durations.u32();
    const int64_t ticks = count * std::max(durations.i32(), 0);
    if (ticks > media::max_timestamp - tabled_ticks)
      throw FormatError("its header is damaged: its sound never ends");
    tabled_ticks += ticks;
  }
  edits = read_edits(trak, static_cast<double>(timescale) / std::max(after_dates(movie_header), 1u));
  // Only the last edit may be open-ended, or the same moment would be heard twice.
  for (size_t i = 0; i + 1 < edits.size(); ++i) {
    if (edits[i].end == INT64_MAX) edits[i].end = edits[i].begin;
  }
  if (edits.empty()) {
    const int64_t delay = tagged_delay(moov);
    edits.push_back({delay, INT64_MAX, static_cast<double>(-delay)});
  }
  if (mvex) edits.back().end = INT64_MAX;  // it was written before the fragments
}

SoundFinder::SoundFinder(const Box& moov, uint64_t moov_end, uint64_t file_size)
    : samples_(fragment_, file_size), room_(file_size) {
  const auto tracks = audio_tracks(moov);
  if (tracks.empty()) return;
  const Candidate& chosen = default_of(tracks);
  index_.emplace();
  index_->stream = chosen.stream;
  index_->is_first = &chosen == &tracks.front();
  if (const auto stsd = descend(chosen.trak, {"mdia", "minf", "stbl", "stsd"}))
    index_->channels = count_channels(*stsd);
  index_->header_offset = moov_end - moov.body.size();
  index_->header_size = moov.body.size();
  if (!moov.find("mvex")) return;
  try {
    track_.emplace(moov, chosen.stream);
    samples_.read_fragment_defaults(*track_->mvex);
    samples_.resume_at(track_->tabled_ticks);
  } catch (const FormatError&) {
    track_.reset();
  }
}

void SoundFinder::add_fragment(const Box& moof, uint64_t offset) {
  if (!track_) return;
  auto& marks = index_->marks;
  try {
    fragment_.packets.clear();
    samples_.read_fragment(moof, offset, track_->id);
    if (fragment_.packets.empty()) return;
    if (fragment_.packets.size() > room_) throw FormatError("more samples than bytes");
    room_ -= fragment_.packets.size();
    const int64_t first = fragment_.packets.front().pts;
    if (marks.empty() || first - marks.back().first >= 2 * int64_t{track_->timescale})
      marks.emplace_back(first, offset);
    index_->last = fragment_.packets.back().pts;
  } catch (const FormatError&) {
    if (marks.empty()) marks.emplace_back(0, offset);
    index_->last = INT64_MAX;  // so that a window which reaches this fragment meets the fault again
    track_.reset();
  }
}

std::optional<media::SoundIndex> SoundFinder::found() const {
  return track_ && track_->tabled_ticks == 0 && index_->marks.empty() ? std::nullopt : index_;
}

std::optional<SoundFile> read_sound_file(ByteSource& source) {
  TopLevel file(source);
  if (!file.looks_like_mp4()) return {};
  const auto header = file.next("moov");
  if (!header) throw FormatError("it has no index (moov box); its recording or download did not finish");
  const Box moov{"moov", *header};
  if (moov.find("cmov")) return {};
  const SoundTrack track(moov, default_of(audio_tracks(moov)).stream);
  SoundFinder finder(moov, file.end(), source.size());
  ReadAhead blocks(source, small_fragment);
  TopLevel rest(blocks, file.end());
  while (const auto moof = track.mvex ? rest.next("moof") : std::nullopt)
    finder.add_fragment({"moof", *moof}, rest.start);
  if (rest.cut_short) throw FormatError("the file is truncated");
  const auto index = finder.found();
  if (!index) throw FormatError("its audio track is empty");

  const media::Edit &first = track.edits.front(), &last = track.edits.back();
  const int64_t begin =
      std::max(first.begin, track.tabled_ticks || index->marks.empty() ? 0 : index->marks.front().first);
  const int64_t end = std::min(last.end, std::max(track.tabled_ticks, finder.end()));
  const double start = (static_cast<double>(begin) + first.shift) / track.timescale;
  return SoundFile{*index, start, (static_cast<double>(end) + last.shift) / track.timescale - start};
}

}  // namespace clipfeed::mp4
