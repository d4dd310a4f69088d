#include "libav/slices.h"

#include "media/references.h"

namespace clipfeed::libav {
namespace {

// Follows a slice's pictures as they come out.
class Pictures {
 public:
  explicit Pictures(const media::Slice& slice) : slice_(slice), wanted_(slice.wanted.begin()) {}

  // The frames that show this one, or null.
  const std::vector<uint32_t>* next(const Frame& frame) {
    const int64_t display_index = slice_.counted ? count_ : frame.pts;
    ++count_;
    if (display_index <= latest_)
      throw FormatError("its pictures come out in another order than its timestamps give");
    latest_ = display_index;
    // Concealed damage spreads until a keyframe.
    damaged_ =
        frame.decode_errors || frame.flags & Frame::corrupt || (damaged_ && !(frame.flags & Frame::key));
    const bool is_past = wanted_ == slice_.wanted.end();
    const bool is_wanted = !is_past && wanted_->first == display_index;
    // What follows the last wanted picture was decoded for its sake, unless the slice is counted.
    if (damaged_ && (is_wanted || (is_past && !slice_.counted)))
      throw FormatError("it is damaged: a picture is broken, or depends on one that is broken or missing");
    return is_wanted ? &(wanted_++)->second : nullptr;
  }

  void finish() const {
    const bool all_came = wanted_ == slice_.wanted.end();
    if (all_came && (!slice_.counted || count_ == std::ssize(slice_.packets))) return;
    const uint32_t frame = (all_came ? slice_.wanted.begin() : wanted_)->second.front();
    throw FormatError("it is damaged: the decoder gave no picture for a packet at or before frame " +
                      std::to_string(frame));
  }

 private:
  const media::Slice& slice_;
  std::map<uint32_t, std::vector<uint32_t>>::const_iterator wanted_;
  int64_t count_ = 0, latest_ = -1;
  bool damaged_ = false;
};

}  // namespace

void decode_slice(const Library& av, const Setup& setup, const media::Coding& coding,
                  media::PacketReader& reader, const media::Slice& slice, const Sink& sink,
                  const std::function<void()>& step) {
  auto decoder =
      slice.leaves_no_trace ? VideoDecoder::reuse(av, setup) : std::make_unique<VideoDecoder>(av, setup);
  Pictures pictures(slice);
  const VideoDecoder::Take take = [&](Frame& frame) {
    if (const auto* frames = pictures.next(frame)) sink(*frames, frame, decoder->converter);
  };
  reader.expect(slice.packets.back());
  const auto needed = media::needed_parts(coding, reader, slice);
  std::vector<ByteView> pieces{slice.preamble};
  for (size_t i = 0; i < slice.packets.size(); ++i, pieces.clear()) {
    step();
    if (needed && (*needed)[i].empty()) continue;
    const ByteView data = reader.read(slice.packets[i]);
    if (needed) {
      for (const media::Extent& part : (*needed)[i]) pieces.push_back(part.of(data));
    } else {
      pieces.push_back(data);
    }
    decoder->decode(pieces, slice.display_indices[i], take);
  }
  decoder->finish(take);
  pictures.finish();
  if (slice.leaves_no_trace) VideoDecoder::keep(std::move(decoder));
}

}  // namespace clipfeed::libav
