#pragma once

#include "formats/text/line_reader.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// Reads long and wide tables. An invalid row is rejected. An ambiguous cell ends the import, since
// the parameter that resolves it applies to the whole column.
absl::Status ReadCsv(LineReader& lines, const storage::ImportOptions& options,
                     storage::Importer& importer);

}  // namespace millrace::formats
