#pragma once

#include <atomic>
#include <chrono>

#include "base/mutex.h"
#include "storage/write.h"

namespace millrace::api {

// Where writes go, once a start has got that far. That takes a moment, so the first writes wait for
// it: after a 503, their senders would pause for longer. Thread-safe.
class AwaitedSink {
 public:
  void Set(storage::Appender& sink) {
    const MutexLock lock(mutex_);
    sink_ = &sink;
    is_set_.NotifyAll();
  }

  // Returns null if it is not yet set. Blocks only in the first moments of this object's life.
  storage::Appender* Get() {
    if (storage::Appender* const sink = sink_) return sink;
    const MutexLock lock(mutex_);
    while (sink_ == nullptr && is_set_.WaitUntil(mutex_, deadline_)) {
    }
    return sink_;
  }

 private:
  const std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  Mutex mutex_;
  CondVar is_set_;
  std::atomic<storage::Appender*> sink_ = nullptr;
};

}  // namespace millrace::api
