#pragma once

// One write as the WAL holds it: ids and columns, and labels only for series that are new to the
// head. The format is in docs/formats/wal-record.md.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "index/series_index.h"
#include "storage/write.h"

namespace millrace::db {

// Numbers the heads of a data directory, in the order in which they were written.
using Generation = uint64_t;

// Starts a record. `ids` has the id of each of the rows' series numbers.
void EncodeRecordBody(const storage::SampleRows& rows, std::span<const SeriesId> ids,
                      std::span<const std::string_view> packed_metadata, ByteBuffer& out);

// Ends a record with its head's generation, and the labels of the series from `first` up to `end`.
void EncodeRecordSeries(Generation generation, const index::SeriesIndex& index, SeriesId first,
                        SeriesId end, ByteBuffer& out);

// A decoded record, which borrows the encoded one. Reuses its memory.
class WalRecord {
 public:
  // Returns DataLoss unless the record is well formed.
  absl::Status Decode(std::string_view record);
  // As Decode(), for a record read from disk: it also validates histograms, exemplars and metadata.
  absl::Status DecodeStored(std::string_view record);

  // Interns the series that the record introduces, and calls `added` with each one's id in the
  // record and its id in `index`.
  absl::Status InternSeries(
      index::SeriesIndex& index,
      absl::FunctionRef<void(SeriesId logged, SeriesId interned)> added) const;

  Generation generation = 0;
  SeriesId first_new_series = 0;
  SeriesId series_end = 0;  // Above every id that the rows use.
  storage::SampleRows rows;
  std::vector<std::string_view> packed_metadata;

 private:
  void DecodeRows(ByteReader& reader, SeriesId& highest);
  void DecodeRareColumns(ByteReader& in, SeriesId& highest);

  std::string_view new_series_;
};

}  // namespace millrace::db
