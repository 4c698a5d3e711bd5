#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "base/executor.h"
#include "base/status.h"

namespace millrace {

// Runs `work` on a thread of its own, with a second between runs, and logs its errors. Destroying
// it waits for a run that has begun.
class Chore {
 public:
  Chore(const std::string& name, ThreadPriority priority, std::function<absl::Status()> work);
  ~Chore();

 private:
  // Returns false if it is time to stop.
  bool Pause();

  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::unique_ptr<Executor> thread_;
};

}  // namespace millrace
