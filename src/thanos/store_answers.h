#pragma once

// The answers of thanos.info.Info and thanos.Store. `external` is the node's external labels.

#include "base/buffer.h"
#include "storage/read.h"
#include "thanos/series_messages.h"
#include "thanos/store_request.h"

namespace millrace::thanos {

// Query asks for this every few seconds, and skips a node for times outside its range. So the
// range is open at its end: samples may have come since.
ByteBuffer AnswerInfo(LabelsView external, Timestamp oldest_sample);

// Writes the series that have a sample in the range, in the order of their shown labels. Those
// that are then equal follow each other, and count as one. `source` must derive its reset hints.
absl::Status AnswerSeries(const storage::Queryable& source, LabelsView external,
                          const StoreRequest& request, const storage::ReadContext& context,
                          MessageWriter write);

// The values of `request.label`, or the names if that is empty.
absl::StatusOr<ByteBuffer> AnswerLabels(const storage::Queryable& source, LabelsView external,
                                        const StoreRequest& request,
                                        const storage::ReadContext& context);

}  // namespace millrace::thanos
