// Workers, a trainer and forks share the queue and its jobs. `make sanitize` also runs this under
// ThreadSanitizer.
#include "clip/queue.h"

#include <deque>
#include <fstream>
#include <random>
#include <thread>

#include "require.h"

namespace {

using namespace clipfeed;
using namespace clipfeed::clip;

constexpr int side = 8, frames = 20, length = 4;
constexpr size_t frame_bytes = 3 * side * side;

// Every byte of frame i is i. It also stands in for the video's own file, which a job only measures.
std::filesystem::path write_entry(uint64_t& size) {
  const auto path =
      std::filesystem::temp_directory_path() / ("clipfeed-" + std::to_string(std::random_device()()));
  CachedVideo video{7, {side, side}, {}, {0}};
  for (int i = 0; i < frames; ++i) video.times.push_back(i);
  Bytes data = video.header();
  for (int i = 0; i < frames; ++i) data.insert(data.end(), frame_bytes, static_cast<uint8_t>(i));
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(data.data()), std::ssize(data));
  size = data.size();
  return path;
}

struct Work {
  Work(const std::filesystem::path& path, uint64_t size, uint32_t first, bool cached)
      : job({}, Record{.file_size = size, .size = size, .packets = {}},
            {{plan::WindowRule{.length = length, .chance = (first + 0.5) / (frames - length + 1)},
              {},
              {.flip = true, .anchor = {}, .aspect = {}},
              {{pixels.data(), side * side, side, 1}, frame_bytes, length, side, side}}}) {
    job.path = path;
    job.cache = {path, cached ? 7u : 8u, true};
  }
  Bytes pixels = Bytes(length * frame_bytes);
  Job job;
  Event done;
};

void run(const std::filesystem::path& path, uint64_t size, size_t collected) {
  constexpr uint32_t tasks = 400;
  std::deque<Work> works;
  for (uint32_t i = 0; i < tasks; ++i) works.emplace_back(path, size, i % (frames - length), i % 5 != 0);
  Queue queue;
  std::atomic<int> declined = 0;
  const auto serve = [&] {
    while (const auto ticket = queue.serve()) {
      require(++declined <= 2, "the running tasks fit in the limit");
      const media::Track track;
      MemorySource nothing({});
      media::RangeReader reader(track, nothing, false);
      require(Decoders().decode(track, reader, {}, {}) == 0, "a decode may meet a fork");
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
      require(works[i].pixels[at] == i % (frames - length) + at / frame_bytes, "each slot has its frame");
    }
  }
  queue.close();
  for (std::thread& worker : workers) worker.join();
}

}  // namespace

int main() {
  uint64_t size = 0;
  const auto path = write_entry(size);
  for (const size_t collected : {400, 100, 0}) run(path, size, collected);
  std::filesystem::remove(path);
}
