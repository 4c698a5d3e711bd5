#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "formats/csv/csv_header.h"
#include "formats/csv/csv_record.h"
#include "formats/csv/date_text.h"
#include "formats/text/number_text.h"
#include "formats/text/text_samples.h"
#include "formats/text_formats.h"

namespace millrace::formats {
namespace {

struct CsvShape {
  std::set<std::string, std::less<>> label_names;  // Without __name__.
  std::vector<bool> has_samples;                   // By series.
};

absl::StatusOr<CsvShape> ScanForCsv(const storage::ExportJob& job, TextSampleIterator& iter) {
  CsvShape shape;
  shape.has_samples.resize(job.series.size());
  for (size_t series = 0; series < job.series.size(); ++series) {
    MR_TRY(iter.Seek(series));
    while (true) {
      MR_ASSIGN(const storage::SampleBatchView batch, iter.Next());
      if (batch.empty()) break;
      shape.has_samples[series] = true;
      if (job.lossy) break;
    }
    if (!shape.has_samples[series]) continue;
    for (const LabelView& label : iter.labels()) {
      if (label.name != kMetricNameLabel && !shape.label_names.contains(label.name))
        shape.label_names.emplace(label.name);
    }
  }
  return shape;
}

std::string CsvHeaderLine(const CsvShape& shape) {
  std::string line(kMetricNameLabel);
  for (const std::string& name : shape.label_names) {
    line += ',';
    AppendCsvCell(CsvColumnOfLabel(name), line);
  }
  return line + ",timestamp,value\n";
}

void FormatLabelCells(const CsvShape& shape, LabelsView labels, std::string& out) {
  out.clear();
  AppendCsvCell(LabelValue(labels, kMetricNameLabel), out);
  for (const std::string& name : shape.label_names) {
    out += ',';
    AppendCsvCell(LabelValue(labels, name), out);
  }
  out += ',';
}

char* PutCsvValue(FloatBits value, char* out) {
  if (std::isinf(FromBits(value))) {
    const std::string_view text = CsvInfinity(FromBits(value) < 0);
    return out + text.copy(out, text.size());
  }
  char* end = PutValue(value, out);
  // A reader that infers a column's type from its first rows must not take it for integers.
  if (std::all_of(out, end, [](char c) { return c <= '9' && c != '.'; })) {
    *end++ = '.';
    *end++ = '0';
  }
  return end;
}

char* PutCsvPoint(Timestamp time, FloatBits value, char* out) {
  static_assert(kUtcTimeChars + kMaxValueChars + 4 <= TextOutput::kMaxPointChars);
  out = PutUtcTime(time, out);
  *out++ = ',';
  out = PutCsvValue(value, out);
  *out++ = '\n';
  return out;
}

}  // namespace

absl::Status ExportCsv(const storage::ExportJob& job, ByteSink& out) {
  TextSampleIterator iter(job, "CSV", kFourDigitYears);
  MR_ASSIGN(const CsvShape shape, ScanForCsv(job, iter));
  TextOutput output(out);
  output.Add(CsvHeaderLine(shape));
  std::string cells;
  for (size_t series = 0; series < job.series.size(); ++series) {
    if (!shape.has_samples[series]) continue;
    MR_TRY(iter.Seek(series));
    FormatLabelCells(shape, iter.labels(), cells);
    MR_TRY(output.AddSamples(iter, cells, PutCsvPoint));
  }
  return output.Flush();
}

}  // namespace millrace::formats
