#include "platform/forks.h"

#include <atomic>
#include <chrono>
#include <thread>

namespace clipfeed {
namespace {

using namespace std::chrono_literals;

std::atomic<int> decoding = 0, forking = 0;

}  // namespace

HoldForks::HoldForks() {
  for (++decoding; forking > 0; ++decoding) {
    --decoding;
    std::this_thread::sleep_for(1ms);
  }
}

HoldForks::~HoldForks() { --decoding; }

void before_fork() {
  ++forking;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (decoding > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

void after_fork(bool in_child) {
  if (in_child) decoding = 0;
  forking -= in_child ? forking.load() : 1;
}

}  // namespace clipfeed
