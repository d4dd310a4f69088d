// The tracks of the long videos that were read last. Parsing an hour's header takes a good part of a clip's
// time, and the ranges of one video would each pay it.
#pragma once

#include <memory>

#include "clip/sample.h"

namespace clipfeed::clip {

// Null if there is none. The caller has checked that the file is still the record's.
std::shared_ptr<const media::Track> recent_track(const Record& record);
void remember_track(const Record& record, std::shared_ptr<const media::Track> track);

}  // namespace clipfeed::clip
