#pragma once

#include <string_view>

#include "formats/text/line_reader.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// Reads VictoriaMetrics's JSON lines, and saved replies of the query API. An invalid series is
// rejected. A reply that is an error, or a text that is cut short, ends the import.
absl::Status ReadJson(LineReader& in, const storage::ImportOptions& options,
                      storage::Importer& importer);

// Whether one of the first lines starts an object with a key, or a list of such.
bool LooksLikeJson(std::string_view text);

}  // namespace millrace::formats
