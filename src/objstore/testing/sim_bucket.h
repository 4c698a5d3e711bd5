#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "objstore/bucket.h"

namespace millrace::objstore {

// The chance of each fault, for each call. All three look the same to the caller: Unavailable.
struct SimBucketFaults {
  double fails = 0;        // Nothing happens.
  double loses_reply = 0;  // The change is made.
  double delays = 0;       // The change is made up to `max_delay_calls` later, after other ones.
  uint64_t max_delay_calls = 20;
};

struct SimBucketCounters {
  uint64_t calls = 0;
  uint64_t puts = 0;
  uint64_t gets = 0;
  uint64_t lists = 0;
  uint64_t bytes_put = 0;
  uint64_t bytes_got = 0;
  uint64_t faults = 0;
};

// A bucket in memory that promises no more than Bucket does. The same seed and the same calls give
// the same results.
class SimBucket final : public Bucket {
 public:
  explicit SimBucket(uint64_t seed) : Bucket("sim://bucket"), random_(seed) {}

  void SetFaults(const SimBucketFaults& faults);
  // Runs `hook` before each call, with no lock held, so it may use the bucket as a second client
  // would. Its error fails the call. Set it while no call runs.
  void BeforeEachCall(std::function<absl::Status()> hook) { hook_ = std::move(hook); }
  // Makes the delayed changes now.
  void Settle();

  // These are not calls.
  std::map<std::string, std::string> objects() const;
  void FlipByte(const std::string& key, uint64_t offset);
  SimBucketCounters counters() const;

 private:
  enum class Fate : uint8_t { kSucceeds, kFails, kLosesReply, kIsDelayed };
  struct Change {
    std::string key;
    std::optional<std::string> bytes;  // Absent for a delete.
  };

  absl::Status DoPut(std::string_view key, const io::ReadableFile& file,
                     const CallContext& context) override;
  absl::StatusOr<std::string> DoGet(std::string_view key, ByteRange range,
                                    const CallContext& context) override;
  absl::StatusOr<std::vector<ObjectInfo>> DoList(std::string_view prefix,
                                                 const CallContext& context) override;
  absl::StatusOr<std::vector<ObjectInfo>> DoListFirst(std::string_view prefix, size_t count,
                                                      const CallContext& context) override;
  absl::Status DoDelete(std::string_view key, const CallContext& context) override;
  absl::Status DoAbortUploads(std::string_view prefix, const CallContext& context) override;

  absl::Status RunHook() const { return hook_ ? hook_() : absl::OkStatus(); }
  Fate BeginCall() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ApplyDelayed(uint64_t up_to_call) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Apply(Change change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Submit(Change change);

  std::function<absl::Status()> hook_;
  mutable Mutex mutex_;
  std::mt19937_64 random_ ABSL_GUARDED_BY(mutex_);
  SimBucketFaults faults_ ABSL_GUARDED_BY(mutex_);
  SimBucketCounters counters_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::string> objects_ ABSL_GUARDED_BY(mutex_);
  std::multimap<uint64_t, Change> delayed_ ABSL_GUARDED_BY(mutex_);  // By the call that is due.
};

}  // namespace millrace::objstore
