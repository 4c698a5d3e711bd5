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
  std::string resume_dir;               // Empty: the user's folder for state.

  friend bool operator==(const HistoryImportOptions&, const HistoryImportOptions&) = default;
};

// Paces the tries of one step while a server is away or busy.
class RetryBackoff {
 public:
  explicit RetryBackoff(int64_t timeout_ms) : timeout_(timeout_ms) {}

  // Says why and sleeps, or returns false once the patience has run out since the first call.
  bool Wait(const absl::Status& cause);

 private:
  std::chrono::milliseconds timeout_;
  std::chrono::milliseconds pause_{0};
  std::chrono::steady_clock::time_point first_failure_;
};

// Whether a reply's status says that the same request may pass later.
constexpr bool IsRetryable(int status) { return status == 429 || (status >= 502 && status <= 504); }

// What came of some uploads.
struct UploadTally {
  uint64_t stored = 0;
  uint64_t refused = 0;
  uint64_t expired = 0;  // Not among the refused.
  uint64_t unreadable_chunks = 0;
  bool has_failed = false;            // By more than refusals.
  std::vector<std::string> problems;  // The first few.

  bool is_complete() const { return !has_failed && refused == 0; }
  void Count(const ServerReply& reply);
  // The same, but what is outside the server's retention is no problem.
  void CountExpiredApart(ServerReply reply);
  void AddProblem(std::string problem);
  void AddFailure(std::string problem);
  // Adds all but the problems.
  void Add(const UploadTally& other);
  std::string Describe(bool dry_run) const;
};

// Posts frames, no faster than asked, and again while the server is away or busy. In a dry run it
// decodes them, and answers as a server would that refuses nothing.
class FrameUploader {
 public:
  // `client` must outlive the uploader.
  FrameUploader(http::HttpClient& client, int64_t timeout_ms, const HistoryImportOptions& options)
      : client_(client),
        timeout_ms_(timeout_ms),
        samples_per_second_(options.max_samples_per_second),
        dry_run_(options.dry_run) {}

  uint64_t piece_samples() const;

  // The store's id and the server's start time, by an empty import, which needs no other
  // permission. The id alone would not do: a restored backup keeps it. Call this before Upload().
  absl::StatusOr<std::string> IdentifyServer();

  // An error means that no other piece would fare better.
  absl::StatusOr<ServerReply> Upload(std::string_view frames, uint64_t samples);

 private:
  absl::StatusOr<ServerReply> Post(std::string_view frames);

  http::HttpClient& client_;
  const int64_t timeout_ms_;
  const uint64_t samples_per_second_;
  const bool dry_run_;
  std::chrono::steady_clock::time_point next_due_;
  bool has_answered_ = false;
  std::string store_id_;  // The last that the server gave.
  int64_t start_time_ = 0;
};

}  // namespace millrace::cli
