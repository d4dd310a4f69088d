// A child that is forked in mid-decode may inherit a lock of FFmpeg's that nobody will release. So a fork
// holds new decodes back, and waits a moment for those under way.
#pragma once

namespace clipfeed {

// Lives for as long as a decode.
struct HoldForks {
  HoldForks();
  HoldForks(const HoldForks&) = delete;
  ~HoldForks();
};

void before_fork();
void after_fork(bool in_child);

}  // namespace clipfeed
