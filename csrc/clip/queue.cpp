#include "clip/queue.h"

#include <chrono>

namespace clipfeed::clip {

void Event::set() {
  const std::lock_guard lock(mutex_);  // held while notifying, as the waiter may then destroy the event
  set_ = true;
  changed_.notify_all();
}

bool Event::wait(double seconds) {
  std::unique_lock lock(mutex_);
  return set_ || (seconds > 0 &&
                  changed_.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return set_; }));
}

void Queue::push(uint64_t ticket, const Task& task) {
  const std::lock_guard lock(mutex_);
  tasks_.emplace(ticket, task);
  changed_.notify_one();
}

std::optional<uint64_t> Queue::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] {
      if (closed_ || tasks_.empty()) return closed_.load();
      const uint64_t memory = tasks_.begin()->second.memory;
      return !memory || !in_use_ || in_use_ + memory <= limit_;
    });
    if (closed_) return {};
    const auto [ticket, task] = *tasks_.begin();
    tasks_.erase(tasks_.begin());
    in_use_ += task.memory;
    if (!tasks_.empty()) changed_.notify_one();  // the next may fit where this one did not
    lock.unlock();
    const bool finished = task.job && task.job->run(&closed_) && task.done;
    if (closed_) return {};
    if (!finished) return ticket;
    release(task.memory);
    task.done->set();
  }
}

void Queue::release(uint64_t memory) {
  const std::lock_guard lock(mutex_);
  in_use_ -= memory;
  if (memory) changed_.notify_one();
}

void Queue::limit(uint64_t memory) {
  const std::lock_guard lock(mutex_);
  if (memory > limit_ && !tasks_.empty()) changed_.notify_one();
  limit_ = memory;
}

void Queue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  tasks_.clear();
  changed_.notify_all();
}

}  // namespace clipfeed::clip
