#pragma once

// The formats of import and export, for both routes and commands. format_table.cc says how to add
// one.

#include <string_view>
#include <vector>

#include "storage/transfer/export.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

struct DataFormat {
  std::string_view name;                        // The value of `format` and --format.
  std::vector<std::string_view> content_types;  // An export is sent as the first.
  std::vector<std::string_view> extensions;     // With the dot.
  std::vector<std::string_view> magic;          // Bytes that its data may start with.
  std::string_view place = "line";              // What an error's position counts.
  storage::ImportReader read = nullptr;
  storage::ExportWriter write = nullptr;  // Null if it is only imported.
  bool exports_metadata = false;
};

// An error lists the known names. An empty name gives the first format of the table.
absl::StatusOr<const DataFormat*> FindImportFormat(std::string_view name);
absl::StatusOr<const DataFormat*> FindExportFormat(std::string_view name);

// Each is null if no format fits. A path may also end in .gz or .zst.
const DataFormat* FormatOfContentType(std::string_view content_type);
const DataFormat* FormatOfPath(std::string_view path);

inline constexpr size_t kMaxMagicBytes = 8;
// InvalidArgument if `start` begins a kind of file that is not imported, and says how to convert
// it.
absl::Status CheckReadable(std::string_view start);
// The format whose magic `start` begins with. Otherwise "text", which detects the text formats.
const DataFormat& FormatOfContent(std::string_view start);

}  // namespace millrace::formats
