#pragma once

// The formats of import and export, for the routes and the commands alike.

#include <string_view>
#include <vector>

#include "storage/transfer/export.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

struct DataFormat {
  std::string_view name;                        // As the parameter and the flag "format" have it.
  std::vector<std::string_view> content_types;  // An export has the first.
  std::vector<std::string_view> extensions;     // With the dot.
  std::vector<std::string_view> magic;          // What its data may start with.
  std::string_view place = "line";              // What a refusal's number counts.
  storage::ImportReader read = nullptr;
  storage::ExportWriter write = nullptr;  // Null if it is only imported.
};

// The errors list the names that there are. An export without a name has the table's first format.
absl::StatusOr<const DataFormat*> FindImportFormat(std::string_view name);
absl::StatusOr<const DataFormat*> FindExportFormat(std::string_view name);

// Each is null if no format fits. A path may also end in .gz or .zst.
const DataFormat* FormatOfContentType(std::string_view content_type);
const DataFormat* FormatOfPath(std::string_view path);

inline constexpr size_t kMaxMagicBytes = 8;
// The format with that magic, else the one that tells text formats apart.
const DataFormat& FormatOfContent(std::string_view start);

}  // namespace millrace::formats
