// CSV, Prometheus's text format with OpenMetrics, JSON, and InfluxDB's line protocol. A first line
// that starts with '?' sets options, a letter each.

#include "base/text.h"
#include "formats/text_formats.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "storage/transfer/local_times.h"

namespace millrace {
namespace {

struct TextChoice {
  storage::ImportReader reader;
  storage::ImportOptions options = {.default_time = 1000};

  void Set(char letter) {
    if (letter == 'a') reader = formats::ImportAnyText;
    if (letter == 'o') reader = formats::ImportOpenMetrics;
    if (letter == '!') options.strict = true;
    if (letter == 'N') options.metric = "named";
    if (letter == 'T') options.time_column = "t";
    if (letter == 'V') options.value_column = "v";
    if (letter == 's') options.time_unit = storage::EpochUnit::kSeconds;
    if (letter == 'm') options.time_unit = storage::EpochUnit::kMilliseconds;
    if (letter == 'u') options.time_unit = storage::EpochUnit::kMicroseconds;
    if (letter == 'n') options.time_unit = storage::EpochUnit::kNanoseconds;
    if (letter == 'x') options.times_are_spreadsheet_days = true;
    if (letter == 'D') options.date_order = storage::DateOrder::kDayFirst;
    if (letter == 'M') options.date_order = storage::DateOrder::kMonthFirst;
    if (letter == 'Y') options.date_order = storage::DateOrder::kYearFirst;
    if (letter == '.' || letter == ',') options.decimal = letter;
    if (letter == 'L') options.label_columns = {"l"};
    if (letter == 'R') options.reading_columns = {"r"};
    if (letter == 'K') options.skipped_columns = {"1"};
    if (letter == 'Z') options.time_zone = Require(storage::FindTimeZone("Europe/Berlin"));
    if (letter == 'w') options.charset = "windows-1252";
    if (letter == 'W') options.charset = "utf-16";
  }
};

// A reader's buffers make each import slow under AddressSanitizer, so an input gets one of the two
// further checks at most.
void FuzzText(std::string_view input, storage::ImportReader usual, storage::ExportWriter writer,
              storage::ImportReader reader_of_export) {
  TextChoice choice = {usual};
  if (input.starts_with('?')) {
    while (!input.empty() && input.front() != '\n') choice.Set(static_cast<char>(TakeByte(input)));
    TakeByte(input);
  }
  const ImportOutcome whole = RunImport(choice.reader, input, choice.options);
  const uint32_t hash = HashOfInput(input);
  if (hash % 4 == 0) RequireRoundTrip(whole.store, writer, reader_of_export);
  if (hash % 4 != 1) return;
  const ImportOutcome pieces = RunImport(choice.reader, input, choice.options, 1 + hash / 4 % 64);
  RequireEqual("the result in pieces", pieces.status.ToString(), whole.status.ToString());
  RequireSame("reading in pieces", pieces.store.contents, whole.store.contents);
  MR_CHECK(pieces.report.refused == whole.report.refused);
}

void FuzzCsv(std::string_view input) {
  FuzzText(input, formats::ImportCsv, formats::ExportCsv, formats::ImportCsv);
}

void FuzzExposition(std::string_view input) {
  FuzzText(input, formats::ImportPrometheusText, formats::ExportOpenMetrics,
           formats::ImportOpenMetrics);
}

void FuzzJson(std::string_view input) {
  FuzzText(input, formats::ImportJson, formats::ExportCsv, formats::ImportCsv);
}

void FuzzLineProtocol(std::string_view input) {
  FuzzText(input, formats::ImportLineProtocol, formats::ExportCsv, formats::ImportCsv);
}

}  // namespace

const FuzzTarget kCsvTarget = {"csv", FuzzCsv};
const FuzzTarget kExpositionTarget = {"exposition", FuzzExposition};
const FuzzTarget kJsonTarget = {"json", FuzzJson};
const FuzzTarget kLineProtocolTarget = {"line_protocol", FuzzLineProtocol};

}  // namespace millrace
