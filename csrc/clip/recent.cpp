#include "clip/recent.h"

#include <array>
#include <list>
#include <map>
#include <mutex>

#include "platform/file.h"

namespace clipfeed::clip {
namespace {

constexpr size_t least_frames = 500;  // in one video

using Key = std::array<uint64_t, 4>;

// Nobody waits for its lock: that only costs a parse, and a fork that inherits it held cannot hang.
template <class Value, size_t most_frames>
class Recent {
 public:
  static Recent& all() {
    static Recent& one = *new Recent;  // workers may outlive static destructors
    return one;
  }

  std::shared_ptr<const Value> find(const Key& key) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void add(const Key& key, std::shared_ptr<const Value> value) {
    if (value->times.size() < least_frames) return;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || places_.contains(key)) return;
    frames_ += value->times.size();
    entries_.emplace_front(key, std::move(value));
    places_[key] = entries_.begin();
    for (; frames_ > most_frames; entries_.pop_back()) {
      frames_ -= entries_.back().second->times.size();
      places_.erase(entries_.back().first);
    }
  }

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<const Value>>>;
  std::mutex mutex_;
  Entries entries_;  // the latest first
  std::map<Key, typename Entries::iterator> places_;
  size_t frames_ = 0;
};

// Each takes about 80 MB when it is full.
using Tracks = Recent<media::Track, 2'000'000>;
using Timelines = Recent<rendition::Timeline, 8'000'000>;

Key key_of(const Record& record) { return {record.signature, record.offset, record.size, record.digest}; }

}  // namespace

std::shared_ptr<const media::Track> recent_track(const Record& record) {
  if (!record.signature || (record.num_frames && record.num_frames < least_frames)) return nullptr;
  return Tracks::all().find(key_of(record));
}

void remember_track(const Record& record, std::shared_ptr<const media::Track> track) {
  if (record.signature) Tracks::all().add(key_of(record), std::move(track));
}

std::shared_ptr<const rendition::Timeline> read_timeline(const std::filesystem::path& path, uint64_t frames) {
  const std::unique_ptr<File> file = File::open(path);
  if (!file) return nullptr;
  const bool is_kept = file->version && frames >= least_frames;
  const Key key{file->version, std::filesystem::hash_value(path), file->size(), frames};
  if (auto known = is_kept ? Timelines::all().find(key) : nullptr) return known;
  auto read = rendition::Timeline::read(*file, frames);
  if (!read) return nullptr;
  auto timeline = std::make_shared<const rendition::Timeline>(std::move(*read));
  if (is_kept) Timelines::all().add(key, timeline);
  return timeline;
}

}  // namespace clipfeed::clip
