#pragma once

// What all export formats share.

#include <memory>
#include <span>

#include "base/byte_stream.h"
#include "storage/read.h"

namespace millrace::storage {

// The series that match any of `selectors`, each once, in label order. After the first `count`,
// others may be missing or lack samples.
absl::StatusOr<std::unique_ptr<SeriesSet>> SelectAny(const Queryable& source,
                                                     std::span<const Selector> selectors,
                                                     TimeRange range, const ReadContext& context,
                                                     size_t count = SIZE_MAX);

struct ExportJob {
  // A writer may pass over it more than once, but a later pass may find samples that were written
  // since. The series of one metric need not be adjacent: a label such as "Zone" sorts before
  // __name__.
  const SeriesSet& series;
  std::span<const MetricMetadata> metadata;  // Of all metrics, sorted.
  ReadContext context;
  // Leave out what the format cannot hold, rather than refuse the export.
  bool lossy = false;
};

// A format's writer. Where the format cannot hold what was selected, it returns InvalidArgument
// that names the series and the cause: before its first write if it can know, since only then does
// a client get the message as the reply. After any error, the owner of `out` marks it as broken.
using ExportWriter = absl::Status (*)(const ExportJob& job, ByteSink& out);

}  // namespace millrace::storage
