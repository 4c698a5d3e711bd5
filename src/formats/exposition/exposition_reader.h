#pragma once

#include <string_view>

#include "formats/text/line_reader.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// The two formats share a grammar but not the unit of their times.
enum class ExpositionDialect {
  kPrometheus,   // Milliseconds.
  kOpenMetrics,  // Seconds, and the last line is # EOF.
  kEither,       // Inferred from the magnitude of the times.
};

// With `options.strict`, the first violation of OpenMetrics 1.0 ends the import.
absl::Status ReadExposition(LineReader& lines, ExpositionDialect dialect,
                            const storage::ImportOptions& options, storage::Importer& importer);

// Whether one of the first lines is a sample or a metric's description.
bool LooksLikeExposition(std::string_view text);

}  // namespace millrace::formats
