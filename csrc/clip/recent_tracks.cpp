#include "clip/recent_tracks.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <tuple>

namespace clipfeed::clip {
namespace {

constexpr size_t least_frames = 2000, most_frames = 2'000'000;  // in one track, and in all: about 80 MB

using Key = std::tuple<uint64_t, uint64_t, uint64_t, uint32_t>;
Key key_of(const Record& record) { return {record.signature, record.offset, record.size, record.digest}; }

// Nobody waits for its lock: that only costs a parse, and a fork that inherits it held cannot hang.
struct Recent {
  std::mutex mutex;
  std::list<std::pair<Key, std::shared_ptr<const media::Track>>> tracks;  // the latest first
  size_t frames = 0;

  auto find(const Record& record) {
    return std::ranges::find(tracks, key_of(record), [](const auto& entry) { return entry.first; });
  }
};

Recent& recent() {
  static Recent& all = *new Recent;  // workers may outlive static destructors
  return all;
}

}  // namespace

std::shared_ptr<const media::Track> recent_track(const Record& record) {
  if (!record.signature || (record.num_frames && record.num_frames < least_frames)) return nullptr;
  Recent& all = recent();
  const std::unique_lock lock(all.mutex, std::try_to_lock);
  const auto found = lock ? all.find(record) : all.tracks.end();
  if (found == all.tracks.end()) return nullptr;
  all.tracks.splice(all.tracks.begin(), all.tracks, found);
  return found->second;
}

void remember_track(const Record& record, std::shared_ptr<const media::Track> track) {
  if (!record.signature || track->frames.size() < least_frames) return;
  Recent& all = recent();
  const std::unique_lock lock(all.mutex, std::try_to_lock);
  if (!lock || all.find(record) != all.tracks.end()) return;
  all.frames += track->frames.size();
  all.tracks.emplace_front(key_of(record), std::move(track));
  for (; all.frames > most_frames; all.tracks.pop_back())
    all.frames -= all.tracks.back().second->frames.size();
}

}  // namespace clipfeed::clip
