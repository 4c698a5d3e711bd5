#pragma once

#include <map>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "peers/store/series_data.h"
#include "storage/write.h"

namespace millrace::peers {

// A running sum over the recent samples that clients have written, by sample time. It costs a few
// instructions a sample, where a digest must read every series. While the difference between two
// nodes' sums stays the same, they get the same writes, and need not compare the current hour.
// It knows no labels, so it is only a hint: each hour is compared by digest once it is over.
// Thread-safe.
class WriteTally {
 public:
  using Part = std::vector<std::pair<int64_t, Digest>>;  // By second.

  // `times` covers the rows.
  static Part Count(const storage::SampleRows& rows, TimeRange times, int64_t now_ms);
  // Call it once the rows are visible.
  void Add(const Part& part, int64_t now_ms);

  // Of all that was added with times up to the second of `time`.
  Digest SumUntil(Timestamp time) const;

 private:
  mutable Mutex mutex_;
  std::map<int64_t, Digest> seconds_ ABSL_GUARDED_BY(mutex_);
  Digest older_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::peers
