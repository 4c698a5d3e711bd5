#pragma once

#include <string_view>

#include "formats/text/line_reader.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// Each field becomes a sample of the metric MEASUREMENT_FIELD, with the tags as its labels. Fields
// of text are skipped. An invalid line is rejected.
absl::Status ReadLineProtocol(LineReader& lines, const storage::ImportOptions& options,
                              storage::Importer& importer);

// Whether one of the first lines is a point.
bool LooksLikeLineProtocol(std::string_view text);

}  // namespace millrace::formats
