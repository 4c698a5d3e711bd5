#include "formats/text_formats.h"

#include "formats/csv/csv_header.h"
#include "formats/csv/csv_reader.h"
#include "formats/exposition/exposition_reader.h"
#include "formats/influx/line_protocol_reader.h"
#include "formats/json/json_reader.h"

namespace millrace::formats {
namespace {

bool EndsWithEof(std::string_view text) {
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1).ends_with("# EOF");
}

}  // namespace

absl::Status ImportCsv(ByteSource& in, const storage::ImportOptions& options,
                       storage::Importer& importer) {
  MR_ASSIGN(LineReader lines, LineReader::Decoding(in, options.charset, options.memory));
  return ReadCsv(lines, options, importer);
}

absl::Status ImportPrometheusText(ByteSource& in, const storage::ImportOptions& options,
                                  storage::Importer& importer) {
  if (options.strict)
    return absl::InvalidArgumentError("strict applies only to the formats openmetrics and csv");
  MR_ASSIGN(LineReader lines, LineReader::Decoding(in, options.charset, options.memory));
  return ReadExposition(lines, ExpositionDialect::kPrometheus, options, importer);
}

absl::Status ImportOpenMetrics(ByteSource& in, const storage::ImportOptions& options,
                               storage::Importer& importer) {
  MR_ASSIGN(LineReader lines, options.strict
                                  ? LineReader(in, options.memory)
                                  : LineReader::Decoding(in, options.charset, options.memory));
  return ReadExposition(lines, ExpositionDialect::kOpenMetrics, options, importer);
}

absl::Status ImportJson(ByteSource& in, const storage::ImportOptions& options,
                        storage::Importer& importer) {
  MR_ASSIGN(LineReader lines, LineReader::Decoding(in, options.charset, options.memory));
  return ReadJson(lines, options, importer);
}

absl::Status ImportLineProtocol(ByteSource& in, const storage::ImportOptions& options,
                                storage::Importer& importer) {
  MR_ASSIGN(LineReader lines, LineReader::Decoding(in, options.charset, options.memory));
  return ReadLineProtocol(lines, options, importer);
}

absl::Status ImportAnyText(ByteSource& in, const storage::ImportOptions& options,
                           storage::Importer& importer) {
  if (options.strict) return ImportOpenMetrics(in, options, importer);
  MR_ASSIGN(LineReader lines, LineReader::Decoding(in, options.charset, options.memory));
  if (LooksLikeJson(lines.first_bytes())) return ReadJson(lines, options, importer);
  const std::string_view start = lines.look_ahead();
  if (const absl::StatusOr<CsvStart> csv = FindCsvStart(start, options);
      csv.ok() && csv->is_certain)
    return ReadCsv(lines, options, importer);
  if (LooksLikeLineProtocol(start)) return ReadLineProtocol(lines, options, importer);
  if (!LooksLikeExposition(start)) return ReadCsv(lines, options, importer);
  const bool is_openmetrics = lines.has_seen_all() && EndsWithEof(start);
  return ReadExposition(
      lines, is_openmetrics ? ExpositionDialect::kOpenMetrics : ExpositionDialect::kEither, options,
      importer);
}

}  // namespace millrace::formats
