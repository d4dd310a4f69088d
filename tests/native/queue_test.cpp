// Workers, a trainer and forks share the queue and its jobs. `make sanitize` also runs this under
// ThreadSanitizer.
#include "clip/queue.h"

#include <deque>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include "platform/forks.h"
#include "rendition/raw.h"
#include "require.h"

namespace {

using namespace clipfeed;
using namespace clipfeed::clip;

constexpr int side = 8, length = 4;
constexpr int frames = 600;  // enough for the jobs to share one timeline
constexpr size_t frame_bytes = 3 * side * side;
constexpr uint64_t stamp = 7;

// A frame cache with one video, in which every byte of frame i is i.
StoredRendition write_rendition() {
  StoredRendition stored;
  stored.folder =
      std::filesystem::temp_directory_path() / ("clipfeed-" + std::to_string(std::random_device()()));
  stored.recipe = {rendition::Form::raw, "test", side, side, 50};
  stored.own_timeline = "timeline";
  std::filesystem::create_directories(stored.folder / "00");
  const auto write = [&](const std::string& name, const Bytes& data) {
    std::ofstream(stored.folder / name, std::ios::binary)
        .write(reinterpret_cast<const char*>(data.data()), std::ssize(data));
  };
  std::vector<uint32_t> all(frames);
  std::iota(all.begin(), all.end(), 0);
  const rendition::Timeline timeline{stamp, std::string(32, '0'), {all.begin(), all.end()}, {0}};
  write(stored.own_timeline, timeline.write());
  for (const rendition::Stretch& stretch : stretches_of(stored.recipe, timeline, all)) {
    write(stretch.name, Bytes(raw_bytes(stretch)));
    rendition::RawMaker maker(stretch, stored.folder / stretch.name);
    for (const uint32_t frame : stretch.wanted)
      maker.add(frame, Bytes(frame_bytes, static_cast<uint8_t>(frame)));
    require(maker.finish(), "a stretch is written");
  }
  return stored;
}

// The video has no file of its own, so a job that is not `cached` is declined.
struct Work {
  Work(const StoredRendition& stored, uint32_t first, bool cached)
      : job({}, Record{.num_frames = frames, .packets = {}},
            {{plan::WindowRule{.length = length, .chance = (first + 0.5) / (frames - length + 1)},
              {},
              {.flip = true, .anchor = {}, .aspect = {}},
              {{pixels.data(), side * side, side, 1}, frame_bytes, length, side, side}}}) {
    job.stored = stored;
    job.stored->stamp = cached ? stamp : stamp + 1;
  }
  Bytes pixels = Bytes(length * frame_bytes);
  Job job;
  Event done;
};

void run(const StoredRendition& stored, size_t collected) {
  constexpr uint32_t tasks = 400;
  std::deque<Work> works;
  for (uint32_t i = 0; i < tasks; ++i) works.emplace_back(stored, i, i % 5 != 0);
  Queue queue;
  std::atomic<int> declined = 0;
  const auto serve = [&] {
    while (const auto ticket = queue.serve()) {
      require(++declined <= 2, "the running tasks fit in the limit");
      const media::Track track;
      MemorySource nothing({});
      media::RangeReader reader(track, nothing, false);
      const Verdict verdict = Decoders().decode({track, reader, nothing}, {}, {});
      require(verdict.kind == Verdict::Kind::decoded, "a decode may meet a fork");
      --declined;
      queue.release(10);
      works[*ticket].done.set();
    }
  };
  queue.limit(25);
  std::vector<std::thread> workers;
  for (int i = 0; i < 4; ++i) workers.emplace_back(serve);
  for (uint32_t i = 0; i < tasks; ++i) queue.push(i, {&works[i].job, &works[i].done, 10});
  for (uint32_t i = 0; i < collected; ++i) {
    if (i % 50 == 0) before_fork(), after_fork(false);
    require(works[i].done.wait(60) && works[i].job.succeeded == (i % 5 != 0), "each task ends as it should");
    for (size_t at = 0; works[i].job.succeeded && at < works[i].pixels.size(); ++at) {
      require(works[i].pixels[at] == (i + at / frame_bytes) % 256, "each slot has its frame");
    }
  }
  queue.close();
  for (std::thread& worker : workers) worker.join();
}

}  // namespace

int main() {
  const StoredRendition stored = write_rendition();
  for (const size_t collected : {400, 100, 0}) run(stored, collected);
  std::filesystem::remove_all(stored.folder);
}
