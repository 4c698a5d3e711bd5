#pragma once

#include "formats/text/line_reader.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// Reads a row a sample. A bad row is refused. An ambiguous cell ends the import, since the
// parameter that settles it bears on the whole column.
absl::Status ReadCsv(LineReader& lines, const storage::ImportOptions& options,
                     storage::Importer& importer);

}  // namespace millrace::formats
