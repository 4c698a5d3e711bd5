#pragma once

#include <string>

#include "formats/chunks/prom_frames.h"
#include "formats/tsdb/prom_wal_segments.h"

namespace millrace::formats {

// The samples of a Prometheus data directory that are in no block yet.
struct PromHead {
  std::string dir;
  PromWalSegments wal;
  PromWalSegments out_of_order;
  // The samples of `wal` before this time are in the blocks beside it, or were deleted from them.
  Timestamp blocks_end = kMinTime;
  // A server logs a late sample in `wal` even if it then refuses it, and again in `out_of_order` if
  // it does not. An agent has only `wal`, and all of that counts.
  bool is_agent = false;

  uint64_t bytes() const { return wal.bytes() + out_of_order.bytes(); }
};

struct PromHeadReport {
  uint64_t bytes_read = 0;      // Grows during the replay.
  uint64_t without_series = 0;  // Samples whose labels are in no record.
  bool has_exemplars_or_metadata = false;
};

// Visits the labels of each series, some more than once. Passes over damage.
absl::Status VisitPromHeadSeries(const PromHead& head,
                                 absl::FunctionRef<absl::Status(LabelsView)> visit);

// Visits the samples that Prometheus would hold in its head after a start. It gathers about
// `round_bytes` of them at a time, and gives those series by series, in time order. It also keeps
// each series' labels. An error is that of `visit`, which must not be DataLoss.
absl::Status ReplayPromHead(const PromHead& head, VisitFramedSamples visit,
                            PromWalSegments::NoteDamage note, PromHeadReport& report,
                            size_t round_bytes = 48 << 20);

}  // namespace millrace::formats
