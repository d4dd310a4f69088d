#include "clip/decoders.h"

#include <chrono>
#include <thread>

namespace clipfeed::clip {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_packets = 5000;                 // decord2 gives up skipping after twice as many
constexpr uint64_t most_bytes_for_decord = 32 << 20;  // it holds several copies of a slice

std::atomic<int> decoding = 0, forking = 0;

struct Decoding {
  Decoding() {
    for (++decoding; forking > 0; ++decoding) {
      --decoding;
      std::this_thread::sleep_for(1ms);
    }
  }
  ~Decoding() { --decoding; }
};

void run_decord(const decord::Library& library, mp4::SliceFile file, const media::Slice& slice,
                const libav::Sink& sink, const std::function<void()>& step) {
  decord::Reader reader(library, file, std::nullopt);
  for (const auto& [display_index, frames] : slice.wanted) {
    step();
    const decord::Array& picture = reader.picture(display_index);
    const int64_t height = picture.shape[0], width = picture.shape[1];
    pixels::Image image;
    image.planes[0] = {reinterpret_cast<const uint8_t*>(picture.data), width * picture.shape[2]};
    sink(frames, static_cast<int>(width), static_cast<int>(height), image);
  }
  reader.finish();
}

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

std::vector<media::Slice> Decoders::plan(const media::Track& track, media::PacketReader& reader,
                                         const std::vector<std::vector<uint32_t>>& windows) const {
  std::vector<uint32_t> frames;
  for (const auto& window : windows) frames.insert(frames.end(), window.begin(), window.end());
  return media::plan_slices(track, reader, frames, strict);
}

int Decoders::decode(const media::Track& track, media::PacketReader& reader,
                     const std::vector<media::Slice>& slices, const std::vector<pixels::ClipWriter*>& writers,
                     const std::atomic<bool>* cancelled) const {
  const libav::Sink sink = [&](const std::vector<uint32_t>& frames, int width, int height,
                               const pixels::Image& image) {
    for (pixels::ClipWriter* writer : writers) writer->write(frames, width, height, image);
  };
  const std::function<void()> step = [&] {
    if (cancelled && *cancelled) throw Declined("it is no longer wanted");
  };
  const Decoding under_way;
  int used = 0;
  for (const media::Slice& slice : slices) {
    if (decord && (only_decord ? !obstacle_to_decord(track, slice) : suits_decord(track, slice))) {
      run_decord(*decord, mp4::write_slice(track, reader, slice), slice, sink, step);
      used |= used_decord;
    } else if (libav && !only_decord && libav::Library::takes(track.coding)) {
      libav->decode(track, reader, slice, strict, sink, step);
      used |= used_libav;
    } else {
      throw Declined("no native decoder takes it");
    }
  }
  return used;
}

void before_fork() {
  ++forking;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (decoding > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

void after_fork(bool in_child) {
  if (in_child) decoding = 0;
  forking -= in_child ? forking.load() : 1;
}

}  // namespace clipfeed::clip
