#pragma once

#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "storage/transfer/export.h"

namespace millrace::arrow {

// Takes one metric's series, and a name for their file that is safe and that no other metric gets.
using MetricFileWriter =
    absl::FunctionRef<absl::Status(const std::string& file_name, const storage::ExportJob& job)>;

// Splits an Arrow export by metric. A metric's series need not be adjacent in it, so it is first
// copied to an unlinked temporary file in `spool_dir`.
absl::Status SplitByMetric(ByteSource& in, std::string_view spool_dir, MetricFileWriter write);

}  // namespace millrace::arrow
