#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "cli/transfer/checkpoint_file.h"
#include "cli/transfer/frame_uploader.h"

namespace millrace::cli {

// Finds the samples that the server accepted and no longer holds. It counts age from its newest
// sample, so the end of an import can make its beginning expire.
//
// An import consists of parts, such as blocks or windows, and the server tells the ages of each.
// These settle most parts. One that a cutoff runs through is sent again, as a dry run.
class LateExpiry {
 public:
  // Uploads a part once more, and returns the tally of that.
  using SendAgain = std::function<absl::StatusOr<UploadTally>()>;

  struct Losses {
    uint64_t samples = 0;         // Of this run.
    bool of_earlier_run = false;  // The run that this one resumes has lost some too.

    bool any() const { return samples > 0 || of_earlier_run; }
  };

  // Both must outlive this, and `checkpoint` must be loaded.
  LateExpiry(FrameUploader& uploader, CheckpointFile& checkpoint);

  // Call it before the checkpoint moves past the samples of `tally`.
  void AddToCheckpoint(const UploadTally& tally);
  void AddPart(const UploadTally& tally, SendAgain send_again);
  // Call it once, after the last upload.
  absl::StatusOr<Losses> Count();

 private:
  struct Part {
    storage::SampleAges ages;
    uint64_t stored;
    uint64_t expired_on_arrival;
    SendAgain send_again;
  };

  absl::StatusOr<Losses> CountAt(TimeRange held);

  FrameUploader& uploader_;
  CheckpointFile& checkpoint_;
  std::optional<TimeRange> earlier_first_loss_;  // See SampleAges::FirstLoss().
  std::vector<Part> parts_;
};

}  // namespace millrace::cli
