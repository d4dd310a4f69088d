#include "clip/sound_job.h"

namespace clipfeed::clip {

void SoundJob::follow(const Job& leader) {
  starts_.clear();
  for (const Window& window : leader.windows) starts_.push_back(window.times.front());
  if (!shares_file || !leader.remote) return;
  // The sound's bytes lie on both sides of the window's pictures, so fetching them first spares a request.
  remote = leader.remote;
  prepare();
}

void SoundJob::prepare() {
  if (succeeded || starts_.empty()) return;
  sounds.assign(starts_.size(), std::vector<float>(static_cast<size_t>(channels) * samples));
  try {
    if (track_) {
      const std::unique_ptr<File> local = remote ? nullptr : File::open(path);
      ByteSource* file = remote ? remote.get() : local.get();
      if (!file || file->size() != record_.file_size) return;
      Part sample(*file, record_.offset, record_.size);
      if (digest(sample, record_.header_offset, record_.header_size) != record_.digest) return;
      std::vector<sound::Window> windows;
      const auto length = static_cast<int64_t>(samples);
      for (size_t i = 0; i < starts_.size(); ++i)
        windows.push_back(
            {track_->origin + starts_[i], sounds[i].data(), channels, rate_, length, length, 1});
      sound::read_windows(*track_->av, track_->formats, sample, track_->index, windows);
    }
    succeeded = true;
  } catch (const FormatError&) {
    // Python meets the same fault, and words it.
  }
}

bool SoundJob::run(const std::atomic<bool>*) noexcept {
  try {
    prepare();
  } catch (const std::exception&) {
    // Likewise.
  }
  return succeeded;
}

}  // namespace clipfeed::clip
