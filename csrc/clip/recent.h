// The tracks and timelines of the long videos that were read last. Parsing an hour's takes a good part of a
// clip's time, and the ranges of one video would each pay it.
#pragma once

#include <filesystem>
#include <memory>

#include "clip/sample.h"
#include "rendition/timeline.h"

namespace clipfeed::clip {

// Null if there is none. The caller has checked that the file is still the record's.
std::shared_ptr<const media::Track> recent_track(const Record& record);
void remember_track(const Record& record, std::shared_ptr<const media::Track> track);

// Null unless the file is there, is undamaged and has so many frames.
std::shared_ptr<const rendition::Timeline> read_timeline(const std::filesystem::path& path, uint64_t frames);

}  // namespace clipfeed::clip
