#include "cli/transfer/late_expiry.h"

#include <algorithm>

namespace millrace::cli {
namespace {

constexpr const char* kFirstLossPart = "first loss";

std::optional<TimeRange> SavedFirstLoss(const CheckpointFile& checkpoint) {
  if (!checkpoint.Has(kFirstLossPart)) return std::nullopt;
  const auto [min, max] = checkpoint.Get(kFirstLossPart).next;
  return TimeRange{static_cast<Timestamp>(min), static_cast<Timestamp>(max)};
}

}  // namespace

LateExpiry::LateExpiry(FrameUploader& uploader, CheckpointFile& checkpoint)
    : uploader_(uploader),
      checkpoint_(checkpoint),
      earlier_first_loss_(SavedFirstLoss(checkpoint)) {}

void LateExpiry::AddToCheckpoint(const UploadTally& tally) {
  if (tally.ages.by_keep_ms().empty()) return;
  const TimeRange added = tally.ages.FirstLoss();
  const TimeRange saved = SavedFirstLoss(checkpoint_).value_or(added);
  checkpoint_.SetUnsaved(kFirstLossPart, {{static_cast<uint64_t>(std::min(added.min, saved.min)),
                                           static_cast<uint64_t>(std::min(added.max, saved.max))}});
}

void LateExpiry::AddPart(const UploadTally& tally, SendAgain send_again) {
  if (tally.stored > 0 && !tally.ages.by_keep_ms().empty())
    parts_.push_back({tally.ages, tally.stored, tally.expired_on_arrival, std::move(send_again)});
}

absl::StatusOr<LateExpiry::Losses> LateExpiry::Count() {
  if (parts_.empty() && !earlier_first_loss_) return Losses();
  const absl::StatusOr<ServerReply> reply = uploader_.Upload("", 0);
  if (reply.ok() && !reply->held) return Losses();  // The retention has been lifted.
  absl::StatusOr<Losses> losses = reply.ok() ? CountAt(*reply->held) : reply.status();
  MR_TRY(Annotate(losses.status(), "cannot check that the oldest samples are still held"));
  return losses;
}

absl::StatusOr<LateExpiry::Losses> LateExpiry::CountAt(TimeRange held) {
  const TimeRange first_loss = earlier_first_loss_.value_or(TimeRange{kMaxTime, kMaxTime});
  Losses losses = {.of_earlier_run = held.min > first_loss.min || held.max > first_loss.max};
  uploader_.StopStoring();
  for (const Part& part : parts_) {
    std::optional<uint64_t> expired = part.ages.CountExpired(held);
    if (!expired) {
      MR_ASSIGN(const UploadTally again, part.send_again());
      expired = again.expired_on_arrival;
    }
    losses.samples += std::min(*expired - std::min(*expired, part.expired_on_arrival), part.stored);
  }
  return losses;
}

}  // namespace millrace::cli
