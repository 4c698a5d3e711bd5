#include "shipping/parallel.h"

#include <algorithm>

#include "base/executor.h"
#include "base/mutex.h"

namespace millrace::shipping {

absl::Status ForEachAtOnce(size_t count, size_t width,
                           absl::FunctionRef<absl::Status(size_t)> work) {
  width = std::min(width, count);
  if (width <= 1) {
    for (size_t i = 0; i < count; ++i) MR_TRY(work(i));
    return absl::OkStatus();
  }
  Mutex mutex;
  absl::Status status;
  ParallelFor(*NewThreadPool("bucket", width), count, [&](size_t i) {
    if (const MutexLock lock(mutex); !status.ok()) return;
    const absl::Status worked = work(i);
    const MutexLock lock(mutex);
    status.Update(worked);
  });
  return status;
}

}  // namespace millrace::shipping
