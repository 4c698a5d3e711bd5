#pragma once

// The reply of VictoriaMetrics's /api/v1/export, which has a line for each series:
//
//   {"metric":{"__name__":"up"},"values":[1,null],"timestamps":[1700000000000,1700000015000]}
//
// It stores no NaN but the stale marker, so that is what null means. Release 1.79 also
// writes NaN and +Inf, which JSON does not allow.

#include "model/time.h"
#include "remote/read/read_client.h"

namespace millrace::formats {

// Visits the samples in `range`. Of several values for one time it takes the greatest, as
// VictoriaMetrics's deduplication does, and returns how many other values it left out. Any other
// line, such as an error that cut the export short, is InvalidArgument.
absl::StatusOr<uint64_t> ReadVictoriaExport(ByteSource& in, TimeRange range,
                                            remote::SamplesReplyVisitor visit);

}  // namespace millrace::formats
