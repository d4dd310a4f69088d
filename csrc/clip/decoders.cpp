#include "clip/decoders.h"

#include "libav/slices.h"
#include "platform/forks.h"

namespace clipfeed::clip {
namespace {

constexpr size_t most_packets = 5000;                 // decord2 gives up skipping after twice as many
constexpr uint64_t most_bytes_for_decord = 32 << 20;  // it holds several copies of a slice

struct Cancelled {};

// These say in their own packets all that their decoders need, except perhaps where chroma is sited.
bool describes_itself(const media::Coding& coding) {
  constexpr std::array codecs{"vp8", "vp9", "av1", "mpeg1video", "mpeg2video", "mpeg4"};
  return coding.has_units() || std::ranges::count(codecs, coding.codec);
}

// decord gives only eight bits of plain RGB.
bool needs_correction(const media::Coding& coding, const libav::Look& look, const Writers& writers) {
  const media::Colour& colour = coding.colour;
  return look.changes(colour.matrix, colour.transfer, colour.primaries, coding.width, coding.height) ||
         (coding.interlaced && !look.as_coded) ||
         (coding.bit_depth > 8 && std::ranges::any_of(writers, &pixels::ClipWriter::is_floating));
}

// One call of `Decoders::decode`.
class Pass {
 public:
  Pass(const Decoders& decoders, const Video& video, const Writers& writers,
       const std::atomic<bool>* cancelled)
      : decoders_(decoders), video_(video), track_(video.track), writers_(writers), cancelled_(cancelled) {}

  // Returns whether the pictures are decord's.
  bool decode(const media::Slice& slice) {
    const bool suits =
        suits_decord(track_, slice) && !needs_correction(track_.coding, decoders_.look, writers_);
    if (!decoders_.decord || !(decoders_.only_decord || suits)) {
      run_libav(slice, writers_);
      return false;
    }
    try {
      run_decord(slice);
      return true;
    } catch (const decord::Doubt&) {
      // If decord was asked for, its pictures stand unless libavcodec refuses the slice.
      run_libav(slice, decoders_.only_decord ? Writers() : writers_);
    } catch (const decord::Error& error) {
      if (decoders_.only_decord)
        throw FormatError(std::string("it is damaged: decord reports '") + error.what() + "'");
      run_libav(slice, writers_);
    }
    return decoders_.only_decord;
  }

 private:
  void step() const {
    if (cancelled_ && *cancelled_) throw Cancelled();
  }

  void run_decord(const media::Slice& slice) const {
    mp4::SliceFile file = mp4::write_slice(track_, video_.reader, slice);
    decord::Reader reader(*decoders_.decord, file, std::nullopt);
    for (const auto& [display_index, frames] : slice.wanted) {
      step();
      const decord::Array& picture = reader.picture(display_index);
      const int height = static_cast<int>(picture.shape[0]), width = static_cast<int>(picture.shape[1]);
      pixels::Image image;
      image.planes[0] = {reinterpret_cast<const uint8_t*>(picture.data), width * picture.shape[2]};
      for (pixels::ClipWriter* writer : writers_) writer->write(frames, width, height, image);
    }
    reader.finish();
  }

  void run_libav(const media::Slice& slice, const Writers& writers) {
    const libav::Library& av = *decoders_.libav;
    libav::Setup setup = libav::Setup::of(av, track_, decoders_.strict);
    if (!describes_itself(track_.coding)) setup.facts = facts(setup);
    const media::Coding& coding = track_.coding;
    libav::Look look = decoders_.look;
    // FFmpeg takes some progressive H.264 for interlaced, on the word of a timing message that decord never
    // shows us.
    look.keeps_fields = coding.is_h264() && !coding.interlaced && !slice.changes_sequence;
    const libav::Sink sink = [&](const auto& frames, libav::Frame& frame, libav::Converter& converter) {
      if (writers.empty()) return;
      if (frame.transfer == libav::unspecified_colour) frame.transfer = coding.colour.transfer;
      if (frame.primaries == libav::unspecified_colour) frame.primaries = coding.colour.primaries;
      if (frame.chroma_location == libav::unspecified_chroma && !coding.has_units() &&
          !converter.in_place(frame))
        frame.chroma_location = facts(setup).chroma_location;
      converter.write(frame, look, frames, writers);
    };
    libav::decode_slice(av, setup, track_.coding, video_.reader, slice, sink, [&] { step(); });
  }

  // They may take a request, so they are read only when they matter.
  const libav::ContainerFacts& facts(const libav::Setup& setup) {
    if (!facts_) {
      facts_ = track_.in_mp4 ? libav::ContainerFacts()
                             : libav::read_container_facts(*decoders_.libav, video_.file, setup.codec->id);
    }
    return *facts_;
  }

  const Decoders& decoders_;
  const Video& video_;
  const media::Track& track_;
  const Writers& writers_;
  const std::atomic<bool>* cancelled_;
  std::optional<libav::ContainerFacts> facts_;
};

}  // namespace

std::optional<std::string> obstacle_to_decord(const media::Track& track, const media::Slice& slice) {
  const media::Coding& coding = track.coding;
  const int matrix = coding.colour.matrix;
  if (!coding.has_units()) return "its codec is " + coding.codec;
  if (coding.nal_length_size != 0 && coding.nal_length_size != 4) return "its NAL units have short lengths";
  if (coding.cropped_left) return "it is cropped on the left";
  if (matrix == 3 || matrix == 8 || matrix > 9)
    return "it has a rare colour matrix";  // taken for a common one
  if (slice.counted) return "its timestamps are not the display order";
  if (slice.has_radl) return "it has RADL pictures";
  if (slice.packets.size() > most_packets)
    return "the clip lies over " + std::to_string(most_packets) + " packets behind a keyframe";
  if (slice.changes_sequence) return "its format changes mid-stream";
  return {};
}

// FFmpeg releases convert other pixel formats differently, and decord's is old.
bool suits_decord(const media::Track& track, const media::Slice& slice) {
  const media::Coding& coding = track.coding;
  return track.in_mp4 && coding.is_h264() && coding.bit_depth == 8 && coding.chroma_format == 1 &&
         !coding.interlaced && slice.size <= most_bytes_for_decord && !obstacle_to_decord(track, slice);
}

Verdict Decoders::decode(const Video& video, const std::vector<media::Slice>& slices, const Writers& writers,
                         const std::atomic<bool>* cancelled) const {
  if (only_decord && needs_correction(video.track.coding, look, writers))
    return {Verdict::Kind::not_decord, "its colours, fields or depth need more than decord's plain pixels"};
  const HoldForks held;
  Pass pass(*this, video, writers, cancelled);
  Verdict verdict;
  try {
    for (const media::Slice& slice : slices) {
      if (const auto obstacle = only_decord ? obstacle_to_decord(video.track, slice) : std::nullopt)
        return {Verdict::Kind::not_decord, *obstacle};
      (pass.decode(slice) ? verdict.by_decord : verdict.by_libav) = true;
    }
    return verdict;
  } catch (const FormatError& error) {
    return {Verdict::Kind::bad_file, error.what()};
  } catch (const libav::NoMemory& error) {
    return {Verdict::Kind::no_memory, error.what()};
  } catch (const Cancelled&) {
    return {Verdict::Kind::cancelled};
  }
}

}  // namespace clipfeed::clip
