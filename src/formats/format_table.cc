// The table of import and export formats. The routes and the commands find a format only through
// it. A new import format needs:
//
//   1. A reader, in a folder of its own beside csv/. It is a storage::ImportReader
//      (storage/transfer/import.h): it parses a ByteSource, and gives each sample to the Importer,
//      which batches and stores them. text/ has a LineReader and a SeriesCache for text formats.
//   2. A row in FormatTable() below, such as
//        {.name = "graphite", .extensions = {".graphite"}, .read = ImportGraphite}
//   3. Tests and a fuzz target, a section in docs/import-export.md, and its name in the help of
//      the --format flag (src/cli).
//
// The import route has already undone gzip or zstd. To export the format too, set `write` to a
// storage::ExportWriter, and give it a content type.

#include "formats/format_table.h"

#include <array>

#include <absl/strings/match.h>

#include "arrow/convert/export.h"
#include "arrow/convert/import.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "formats/chunks/prom_frames.h"
#include "formats/text_formats.h"
#include "http/net/message.h"

namespace millrace::formats {
namespace {

const std::vector<DataFormat>& FormatTable() {
  static const std::vector<DataFormat> table = {
      {.name = "arrow",
       .content_types = {"application/vnd.apache.arrow.stream"},
       .extensions = {".arrows"},
       .magic = {"\xff\xff\xff\xff"},
       .place = "row",
       .read = arrow::ReadArrow,
       .write = arrow::WriteArrowStream},
      {.name = "arrow-file",
       .content_types = {"application/vnd.apache.arrow.file"},
       .extensions = {".arrow", ".feather", ".ipc"},
       .magic = {"ARROW1"},
       .place = "row",
       .read = arrow::ReadArrow,
       .write = arrow::WriteArrowFile},
      {.name = "csv",
       .content_types = {"text/csv; charset=utf-8", "application/csv", "text/tab-separated-values"},
       .extensions = {".csv", ".tsv"},
       .read = ImportCsv,
       .write = ExportCsv},
      {.name = "openmetrics",
       .content_types = {"application/openmetrics-text; version=1.0.0; charset=utf-8"},
       .extensions = {".om", ".openmetrics"},
       .read = ImportOpenMetrics,
       .write = ExportOpenMetrics,
       .exports_metadata = true},
      {.name = "prometheus",
       .content_types = {"text/plain; version=0.0.4"},
       .extensions = {".prom"},
       .read = ImportPrometheusText},
      {.name = "json",
       .content_types = {"application/json", "application/stream+json", "application/x-ndjson"},
       .extensions = {".jsonl", ".ndjson"},
       .read = ImportJson},
      {.name = "influx", .extensions = {".lp"}, .read = ImportLineProtocol},
      {.name = "chunks",
       .content_types = {kPromFramesType},
       .place = "row",
       .read = ImportPromFrames,
       .write = ExportPromFrames},
      {.name = "text", .extensions = {".txt"}, .read = ImportAnyText},
  };
  return table;
}

absl::StatusOr<const DataFormat*> FindFormat(std::string_view name, bool for_export) {
  std::string names;
  for (const DataFormat& format : FormatTable()) {
    if (for_export && format.write == nullptr) continue;
    if (name.empty() || EqualsIgnoreCase(format.name, name)) return &format;
    names += Cat(names.empty() ? "" : ", ", format.name);
  }
  return absl::InvalidArgumentError(Cat("the format ", Quote(name), " is not one of ", names));
}

}  // namespace

absl::StatusOr<const DataFormat*> FindImportFormat(std::string_view name) {
  return FindFormat(name, /*for_export=*/false);
}

absl::StatusOr<const DataFormat*> FindExportFormat(std::string_view name) {
  return FindFormat(name, /*for_export=*/true);
}

const DataFormat* FormatOfContentType(std::string_view content_type) {
  for (const DataFormat& format : FormatTable()) {
    for (const std::string_view type : format.content_types) {
      if (EqualsIgnoreCase(http::MediaType(type), http::MediaType(content_type))) return &format;
    }
  }
  return nullptr;
}

const DataFormat* FormatOfPath(std::string_view path) {
  for (const DataFormat& format : FormatTable()) {
    for (const std::string_view extension : format.extensions) {
      for (const char* compression : {"", ".gz", ".zst", ".zstd"}) {
        if (absl::EndsWithIgnoreCase(ToAbsl(path), Cat(extension, compression))) return &format;
      }
    }
  }
  return nullptr;
}

absl::Status CheckReadable(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kUnreadable = {{
      {"PAR1\x15",
       "this is Parquet; convert it to Arrow with: python3 -c 'import polars; "
       "polars.read_parquet(\"in.parquet\").write_ipc(\"out.arrow\")'"},
      {"PK\3\4", "this is not text but a ZIP archive or a workbook; unpack it, or save it as CSV"},
      {"\xd0\xcf\x11\xe0", "this is not text but a workbook; save it as CSV"},
      {"\xfd"
       "7zXZ\0"sv,
       "this is compressed with xz; send it through xz -dc, or use gzip or zstd"},
      {"BZh91AY", "this is compressed with bzip2; send it through bzip2 -dc, or use gzip or zstd"},
  }};
  for (const auto& [magic, cause] : kUnreadable) {
    if (start.starts_with(magic)) return absl::InvalidArgumentError(ToAbsl(cause));
  }
  return absl::OkStatus();
}

const DataFormat& FormatOfContent(std::string_view start) {
  for (const DataFormat& format : FormatTable()) {
    for (const std::string_view magic : format.magic) {
      if (start.starts_with(magic)) return format;
    }
  }
  return **FindImportFormat("text");
}

}  // namespace millrace::formats
