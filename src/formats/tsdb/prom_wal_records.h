#pragma once

// The contents of the records in Prometheus's logs. Each function takes a whole record, and returns
// DataLoss if it is broken, perhaps after some visits.

#include <cstdint>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/status.h"
#include "model/histogram.h"
#include "model/labels.h"
#include "model/time.h"

namespace millrace::formats {

enum class WalRecordKind { kSeries, kSamples, kTombstones, kExemplarsOrMetadata, kMarkers };

// Returns DataLoss for a type that Prometheus 3.12 does not have, since it may hold samples.
absl::StatusOr<WalRecordKind> KindOfWalRecord(std::string_view record);

// `ref` is the number by which other records name the series. `packed` is a part of the record.
absl::Status ReadWalSeries(std::string_view record,
                           absl::FunctionRef<void(uint64_t ref, std::string_view packed)> visit);
// Replaces `labels` with views of what ReadWalSeries() gave.
void UnpackWalLabels(std::string_view packed, std::vector<LabelView>& labels);

absl::Status ReadWalTombstones(std::string_view record,
                               absl::FunctionRef<void(uint64_t ref, TimeRange deleted)> visit);

struct WalSample {
  uint64_t ref = 0;
  Timestamp time = 0;
  Timestamp start = kNoStartTime;
  FloatBits value = 0;
  const Histogram* histogram = nullptr;  // Not checked, and valid only during the visit.
};

absl::Status ReadWalSamples(std::string_view record,
                            absl::FunctionRef<void(const WalSample&)> visit);

}  // namespace millrace::formats
