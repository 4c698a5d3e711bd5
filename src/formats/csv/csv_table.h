#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "formats/csv/csv_cell.h"
#include "formats/csv/csv_layout.h"
#include "formats/text/series_cache.h"
#include "storage/transfer/local_times.h"

namespace millrace::formats {

// Turns the rows under one header into samples. It holds back the first MiB of them, to learn what
// the columns mean and how their cells are written. An invalid row is rejected. An ambiguous cell
// is an error, since the parameter that resolves it applies to the whole column.
class CsvTable {
 public:
  CsvTable(CsvHeader header, uint64_t header_line, CsvAnnotations annotations, char delimiter,
           const storage::ImportOptions& options, storage::Importer& importer);

  const CsvHeader& header() const { return header_; }

  absl::Status Add(const CsvRow& row);
  // Row numbers may start again below a repeated header.
  void NoteRepeatedHeader() { sampled_ = std::min(sampled_, first_rows_.size()); }
  absl::Status Finish();

 private:
  absl::Status ReadFirstRows();
  void Learn(const CsvRow& row);
  absl::Status Read(const CsvRow& row);
  absl::Status ReadValues(const CsvRow& row, Timestamp time);
  // Empty if the cells fit the header.
  std::string Misfit(const CsvRow& row) const;
  std::string_view TimeCell(CsvCells cells);
  std::string_view LabelCell(CsvCells cells, size_t column) const;
  void MakeKey(CsvCells cells);
  std::optional<uint32_t> SeriesOf(const CsvRow& row, const CsvLayout::Reading& reading);
  absl::Status Reject(const CsvRow& row, std::string_view cause,
                      CellParseResult result = CellParseResult::kInvalid);

  const CsvHeader header_;
  const uint64_t header_line_;
  const CsvAnnotations annotations_;
  const storage::ImportOptions options_;
  storage::Importer& importer_;
  SeriesCache series_cache_;
  TimeCellParser times_;
  ValueCellParser values_;
  std::optional<storage::LocalTimes> local_times_;
  CsvRows first_rows_;
  size_t sampled_ = SIZE_MAX;
  std::optional<CsvLayout> layout_;  // Once the first rows are read.

  std::string joined_time_;
  ByteBuffer key_;  // The row's labels, and then a reading's column.
  std::vector<LabelView> labels_;
  std::deque<std::string> texts_;  // What `labels_` borrows.
};

}  // namespace millrace::formats
