#pragma once

// What the imports of blocks and of another server's samples share.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/transfer/server_reply.h"
#include "formats/chunks/relabeling.h"
#include "http/client/client.h"
#include "model/time.h"

namespace millrace::cli {

struct HistoryImportOptions {
  formats::Relabeling relabeling;
  bool join_series = false;  // Added or dropped labels may make two series one.
  bool dry_run = false;
  uint64_t max_samples_per_second = 0;  // 0 has no limit.
  std::string resume_dir;               // Empty: the user's state directory.

  friend bool operator==(const HistoryImportOptions&, const HistoryImportOptions&) = default;
};

// Exponential backoff for one step, while a server is unreachable or busy.
class RetryBackoff {
 public:
  explicit RetryBackoff(int64_t timeout_ms) : timeout_(timeout_ms) {}

  // Prints `cause` and sleeps. Returns false instead if the timeout has passed since the first
  // call.
  bool Wait(const absl::Status& cause);

 private:
  std::chrono::milliseconds timeout_;
  std::chrono::milliseconds pause_{0};
  std::chrono::steady_clock::time_point first_failure_;
};

// Whether the same request may succeed later.
constexpr bool IsRetryable(int status) { return status == 429 || (status >= 502 && status <= 504); }

// The combined result of some uploads.
struct UploadTally {
  uint64_t stored = 0;
  uint64_t refused = 0;
  uint64_t expired = 0;  // Not counted in `refused`.
  uint64_t unreadable_chunks = 0;
  bool has_failed = false;            // An error other than rejected samples.
  std::vector<std::string> problems;  // The first few.
  storage::SampleAges ages;           // Of all that was sent, if the server has a retention.
  uint64_t expired_on_arrival = 0;    // Counted in `expired` or in `refused`.

  bool is_complete() const { return !has_failed && refused == 0; }
  void Count(const ServerReply& reply);
  // The same, but samples outside the server's retention are counted as expired, not as a problem.
  void CountExpiredApart(ServerReply reply);
  // For samples that were left out before the upload.
  void CountInvalid(uint64_t samples, const std::string& cause);
  void AddProblem(std::string problem);
  void AddFailure(std::string problem);
  // Adds the counts of `other`, but not its problems or ages.
  void Add(const UploadTally& other);
  std::string Describe(bool dry_run) const;
};

// Posts frames of chunks to /api/v1/import, within the rate limit, and retries while the server is
// unreachable or busy. A dry run only decodes them, and reports every sample as stored.
class FrameUploader {
 public:
  // `client` must outlive the uploader.
  FrameUploader(http::HttpClient& client, int64_t timeout_ms, const HistoryImportOptions& options)
      : client_(client),
        timeout_ms_(timeout_ms),
        samples_per_second_(options.max_samples_per_second),
        dry_run_(options.dry_run) {}

  uint64_t piece_samples() const;

  // Returns the store's id and the server's start time. It gets them with an empty import, which
  // needs no other permission. The id alone is not enough, because a restored backup keeps it. Call
  // this before Upload().
  absl::StatusOr<std::string> IdentifyServer();

  // An error means that the import must stop. Rejected samples are reported in the reply instead.
  absl::StatusOr<ServerReply> Upload(std::string_view frames, uint64_t samples);
  // From now on the server only tells what it would hold of each upload.
  void StopStoring() { is_storing_ = false; }

 private:
  absl::StatusOr<ServerReply> Post(std::string_view frames);

  http::HttpClient& client_;
  const int64_t timeout_ms_;
  const uint64_t samples_per_second_;
  const bool dry_run_;
  std::chrono::steady_clock::time_point next_due_;
  bool is_storing_ = true;
  bool has_answered_ = false;
  std::string store_id_;  // The last that the server gave.
  int64_t start_time_ = 0;
};

}  // namespace millrace::cli
