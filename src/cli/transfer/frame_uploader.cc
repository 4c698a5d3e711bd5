#include "cli/transfer/frame_uploader.h"

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "cli/transfer/progress_bar.h"
#include "formats/chunks/prom_frames.h"

namespace millrace::cli {
namespace {

ServerReply CheckFrames(std::string_view frames) {
  ServerReply reply;
  StringSource in(frames);
  reply.error =
      std::string(formats::ReadPromFrames(in, [&](uint64_t /*entry*/, LabelsView /*labels*/,
                                                  const storage::SampleBatchView& batch) {
                    reply.stored += batch.size();
                    return absl::OkStatus();
                  }).message());
  return reply;
}

}  // namespace

bool RetryBackoff::Wait(const absl::Status& cause) {
  using std::chrono::milliseconds;
  const auto now = std::chrono::steady_clock::now();
  if (pause_ == milliseconds(0)) first_failure_ = now;
  if (std::chrono::duration_cast<milliseconds>(now - first_failure_) > timeout_) return false;
  pause_ = std::clamp(2 * pause_, milliseconds(100), milliseconds(10'000));
  PrintOverBar(Cat("Trying again: ", cause.message()));
  std::this_thread::sleep_for(pause_);
  return true;
}

void UploadTally::Count(const ServerReply& reply) {
  stored += reply.stored;
  refused += reply.refused;
  expired_on_arrival += reply.expired;
  ages.Add(reply.ages);
  // Drops the "row N: " prefix. The user never sees the request, and the rest names the series.
  for (const ServerReply::Refused& rejection : reply.rejections)
    AddProblem(rejection.text.substr(rejection.text.find(": ") + 2));
  if (!reply.error.empty() && (!reply.has_only_rejections || reply.rejections.empty()))
    AddFailure(reply.error);
}

void UploadTally::CountExpiredApart(ServerReply reply) {
  expired += reply.expired;
  reply.refused -= reply.expired;
  std::erase_if(reply.rejections, [](const auto& rejection) { return rejection.is_expired; });
  if (reply.has_only_rejections && reply.expired > 0 && reply.refused == 0) reply.error.clear();
  Count(reply);
}

void UploadTally::CountInvalid(uint64_t samples, const std::string& cause) {
  refused += samples;
  if (samples > 0) AddProblem(cause);
}

void UploadTally::AddProblem(std::string problem) {
  constexpr size_t kProblemsShown = 10;
  if (problems.size() < kProblemsShown) problems.push_back(std::move(problem));
}

void UploadTally::AddFailure(std::string problem) {
  has_failed = true;
  AddProblem(std::move(problem));
}

void UploadTally::Add(const UploadTally& other) {
  stored += other.stored;
  refused += other.refused;
  expired += other.expired;
  unreadable_chunks += other.unreadable_chunks;
  has_failed |= other.has_failed;
}

std::string UploadTally::Describe(bool dry_run) const {
  return Cat(stored, dry_run ? " samples checked" : " samples stored",
             expired == 0 ? "" : Cat(", ", expired, " outside the retention"),
             refused == 0 ? "" : Cat(", ", refused, " refused"),
             unreadable_chunks == 0 ? "" : Cat(", ", unreadable_chunks, " chunks unreadable"));
}

uint64_t FrameUploader::piece_samples() const {
  constexpr uint64_t kMaxPieceSamples = 8 << 20;
  constexpr uint64_t kThrottledPiecesPerSecond = 10;
  if (samples_per_second_ == 0) return kMaxPieceSamples;
  return std::clamp<uint64_t>(samples_per_second_ / kThrottledPiecesPerSecond, 1, kMaxPieceSamples);
}

absl::StatusOr<std::string> FrameUploader::IdentifyServer() {
  MR_TRY(Upload("", 0).status());
  return Cat(store_id_, " ", start_time_);
}

absl::StatusOr<ServerReply> FrameUploader::Upload(std::string_view frames, uint64_t samples) {
  if (dry_run_) return CheckFrames(frames);
  std::this_thread::sleep_until(next_due_);
  if (samples_per_second_ != 0) {
    next_due_ = std::chrono::steady_clock::now() +
                std::chrono::microseconds(samples * 1'000'000 / samples_per_second_);
  }
  for (RetryBackoff backoff(timeout_ms_);;) {
    absl::StatusOr<ServerReply> reply = Post(frames);
    // An address that has never answered is more likely wrong than restarting.
    if (!absl::IsUnavailable(reply.status()) || !has_answered_ || !backoff.Wait(reply.status()))
      return reply;
  }
}

absl::StatusOr<ServerReply> FrameUploader::Post(std::string_view frames) {
  const std::string target =
      Cat("/api/v1/import?", is_storing_ ? "report_ages" : "dry_run", "=true");
  MR_ASSIGN(const auto head, client_.Send({.method = "POST",
                                           .target = target,
                                           .headers = {{"Content-Type", formats::kPromFramesType}},
                                           .body = frames}));
  has_answered_ = true;
  MR_ASSIGN(const std::string body, head->ReadBody());
  ServerReply reply = ParseServerReply(head->status, body);
  if (!reply.store_id.empty()) {
    if (!store_id_.empty() && reply.store_id != store_id_)
      return absl::FailedPreconditionError(
          "the server now has another store; run the import again");
    if (start_time_ != 0 && reply.start_time != start_time_)
      PrintOverBar("The server has restarted. If it was restored from a backup, import again.");
    store_id_ = reply.store_id;
    start_time_ = reply.start_time;
  }
  if (reply.error.empty() || head->status == 400) return reply;
  return IsRetryable(head->status) ? absl::UnavailableError(reply.error)
                                   : absl::UnknownError(reply.error);
}

}  // namespace millrace::cli
