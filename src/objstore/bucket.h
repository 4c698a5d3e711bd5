#pragma once

// Object storage: whole objects under keys, with no rename and no append.
//
// A key is names joined by slashes. No name is empty, starts with a dot or has a control character.
// Every error names the bucket and the key, and never holds a secret:
//
//   NotFound            the bucket itself said that it has no such object
//   Unavailable         it did not answer, or kept failing, through all retries
//   PermissionDenied    a credential is missing or was refused
//   FailedPrecondition  the bucket does not exist, or not in that region or at that endpoint

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "io/file_system.h"

namespace millrace::objstore {

// Bounds one call, with its retries.
struct CallContext {
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  const std::atomic<bool>* cancelled = nullptr;

  // Returns Cancelled or DeadlineExceeded once the call must end.
  absl::Status Check() const;
};

struct ObjectInfo {
  std::string key;
  uint64_t size = 0;
};

// Thread-safe. A change is durable when its call succeeds, and later calls see it. A change that
// fails may still take effect, even after later ones, but never in part. So never give one key two
// different contents, and never rely on a key that was deleted and put again.
class Bucket {
 public:
  virtual ~Bucket() = default;

  // For messages, as in s3://metrics/millrace.
  const std::string& name() const { return name_; }

  // Holds only a part of `file` in memory at a time.
  absl::Status PutFile(std::string_view key, const io::ReadableFile& file,
                       const CallContext& context = {});
  absl::Status Put(std::string_view key, std::string_view bytes, const CallContext& context = {});

  absl::StatusOr<std::string> Get(std::string_view key, const CallContext& context = {});
  // Returns exactly `size` bytes, which must be above zero, or DataLoss if the object ends first.
  absl::StatusOr<std::string> GetRange(std::string_view key, uint64_t offset, uint64_t size,
                                       const CallContext& context = {});

  // All objects whose keys start with `prefix`, sorted by key.
  absl::StatusOr<std::vector<ObjectInfo>> List(std::string_view prefix,
                                               const CallContext& context = {});

  // The first `count` of those, in one request if they are at most a page. Keys that are not valid
  // count too, so it may return fewer than there are.
  absl::StatusOr<std::vector<ObjectInfo>> ListFirst(std::string_view prefix, size_t count,
                                                    const CallContext& context = {});

  // A missing object is no error.
  absl::Status Delete(std::string_view key, const CallContext& context = {});

  // Frees what is left of unfinished puts under `prefix`, which no listing
  // shows. A put that is still running fails or starts again.
  absl::Status AbortUploads(std::string_view prefix, const CallContext& context = {});

 protected:
  // A size of 0 means the whole object.
  struct ByteRange {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  explicit Bucket(std::string name) : name_(std::move(name)) {}

  static absl::Status EndsBefore(ByteRange range);

 private:
  // These get valid keys, and their errors need not name the object.
  virtual absl::Status DoPut(std::string_view key, const io::ReadableFile& file,
                             const CallContext& context) = 0;
  virtual absl::StatusOr<std::string> DoGet(std::string_view key, ByteRange range,
                                            const CallContext& context) = 0;
  // In any order.
  virtual absl::StatusOr<std::vector<ObjectInfo>> DoList(std::string_view prefix,
                                                         const CallContext& context) = 0;
  // May stop once it has the first `count`.
  virtual absl::StatusOr<std::vector<ObjectInfo>> DoListFirst(std::string_view prefix,
                                                              size_t /*count*/,
                                                              const CallContext& context) {
    return DoList(prefix, context);
  }
  virtual absl::Status DoDelete(std::string_view key, const CallContext& context) = 0;
  virtual absl::Status DoAbortUploads(std::string_view prefix, const CallContext& context) = 0;

  template <typename Call>
  auto Checked(std::string_view verb, std::string_view key, const absl::Status& valid,
               const CallContext& context, Call call) const;

  const std::string name_;
};

absl::Status CheckKey(std::string_view key);

}  // namespace millrace::objstore
