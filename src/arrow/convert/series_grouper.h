#pragma once

// Finds the series of each row of a table. Every distinct label value gets a small integer code, so
// a series is a tuple of codes, which is looked up in a hash table.
//
// Most rows skip that lookup, because tables repeat: a series' rows are adjacent, or each scrape
// lists the same series in the same order.
//
//   row        0  1  2  3  4  5
//   instance   a  b  c  a  b  c
//   series     0  1  2  0  1  2
//
// Row 3 turns out to have the series of row 0. So the rows from 4 on are compared with those from 1
// on, one column buffer at a time (row_match.h). As far as they match, their series are copied
// without hashing. Rows that come in no order are looked up by their cells (row_cache.h).

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "arrow/convert/row_cache.h"
#include "arrow/convert/table_layout.h"
#include "arrow/convert/value_table.h"
#include "arrow/ipc/array.h"
#include "model/labels.h"

namespace millrace::arrow {

// Rows that each have the series of the row `distance` before them.
struct RowRepeat {
  size_t first;
  size_t count;
  size_t distance;
};

// Works over any number of batches of one schema, and numbers series from zero in order of
// appearance. It copies each distinct label value, and keeps no reference to a batch.
class SeriesGrouper {
 public:
  // `layout` must outlive the grouper.
  explicit SeriesGrouper(const TableLayout& layout, HashBits hash_bits = HashBits::kAll);

  // Fills `series` for the rows from `first` on. A dictionary index out of range is an error.
  // Adds the longer repeats to `repeats` if given, in order, as places in `series`.
  absl::Status Group(const ArrayView& batch, size_t first, std::span<uint32_t> series,
                     Buffer<RowRepeat>* repeats = nullptr);
  // Frees what only speeds up Group().
  void Trim() { cache_.reset(); }

  size_t size() const { return last_seen_.size(); }
  size_t bytes() const;

  // Calls visit(name, value) in name order. The views are valid until the next Group().
  template <typename Visit>
  void ForEachLabel(uint32_t series, Visit visit) const {
    const ValueCode* key = KeyOf(series);
    for (const Column& column : columns_) {
      if (const ValueCode code = *key++; code != kAbsentValue) {
        visit(std::string_view(column.layout->name), column.values[code]);
      }
    }
  }
  // Replaces `out`.
  void ReadLabels(uint32_t series, std::vector<LabelView>& out) const;

  // Sorts `series` by labels. It is an error if one has no metric name, or a value is not UTF-8.
  absl::Status CheckAndSort(std::vector<uint32_t>& series) const;

 private:
  struct Column {
    const LabelColumn* layout;
    ValueTable values;
    ValueCode when_absent = kAbsentValue;
    const ArrayView* array = nullptr;    // In the current batch.
    Buffer<ValueCode> dictionary_codes;  // Filled in when an index is first seen.
    uint64_t dictionary_version = 0;
  };

  using Rows = std::span<const size_t>;

  // A strided view of one column's codes in the keys of some rows.
  struct Codes {
    ValueCode* first;
    size_t stride;

    ValueCode& operator[](size_t row) const { return first[row * stride]; }
  };

  const ValueCode* KeyOf(uint32_t series) const { return keys_.data() + series * columns_.size(); }
  void Bind(const ArrayView& batch);
  absl::Status Resolve(Rows rows, uint32_t* series);
  void BindCache(size_t first, std::span<const uint32_t> known);
  absl::Status ResolveByCache(size_t first, uint32_t* series);
  absl::StatusOr<size_t> GroupRuns(size_t first, std::span<uint32_t> series, size_t at,
                                   Buffer<RowRepeat>* repeats);
  absl::Status ReadCodes(Column& column, Rows rows, Codes codes);
  template <typename Index>
  absl::Status ReadDictionaryCodes(Column& column, Rows rows, Codes codes);
  size_t RepeatedRows(size_t earlier, size_t row, size_t limit);
  absl::Status CheckLabels(std::span<const uint32_t> series) const;

  HashBits hash_bits_;
  KeyedHash hash_;
  std::vector<Column> columns_;
  std::vector<const Column*> compare_order_;  // The column that last ended a match is first.
  Buffer<ValueCode> keys_;                    // A code for each series and column.
  Buffer<ValueCode> block_keys_;              // The same for the rows being resolved.
  HashIndex index_;
  Buffer<uint64_t> last_seen_;  // For each series, a recent row, counted over all calls from 1.
  uint64_t rows_seen_ = 0;
  std::optional<RowCache> cache_;
  bool fits_cache_ = false;  // These two are of the current batch.
  bool is_cache_bound_ = false;
  std::string scratch_;
};

}  // namespace millrace::arrow
