// Hands tasks to worker threads, which run one native job after another without ever needing the GIL.
#pragma once

#include <condition_variable>
#include <mutex>

#include "clip/job.h"

namespace clipfeed::clip {

class Event {
 public:
  void set();
  // Whether it is set, now or within so many seconds.
  bool wait(double seconds);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool set_ = false;
};

struct Task {
  Job* job = nullptr;     // runs first, if there is one
  Event* done = nullptr;  // is set when the job succeeds. Otherwise, or without one, the caller goes on.
  uint64_t memory = 0;    // that its decoder takes
};

// Whoever pushes a task keeps its job and event alive until the event is set or every server has returned.
class Queue {
 public:
  // Lower tickets are served first.
  void push(uint64_t ticket, const Task& task);
  // Runs jobs until a task needs its caller, who then owes `release`. Returns its ticket, or nothing once
  // closed.
  std::optional<uint64_t> serve();
  void release(uint64_t memory);
  // The most memory for the tasks that are under way. One may always run.
  void limit(uint64_t memory);
  // Drops the waiting tasks, and cancels the running jobs.
  void close();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, Task> tasks_;
  uint64_t in_use_ = 0, limit_ = UINT64_MAX;
  std::atomic<bool> closed_ = false;
};

}  // namespace clipfeed::clip
