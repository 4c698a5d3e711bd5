#pragma once

#include <optional>

#include "arrow/convert/cells.h"
#include "arrow/convert/table_layout.h"
#include "arrow/ipc/array.h"

namespace millrace::arrow {

// Reads the samples of one batch. Borrows the layout and the batch; thread-safe.
class SampleReader {
 public:
  enum class RowKind : uint8_t {
    kEmpty,  // The time or the value is null.
    kFloat,
    kHistogram,
    kBadTime,  // Too far from 1970 for milliseconds in 64 bits.
  };

  SampleReader(const TableLayout& layout, const ArrayView& batch)
      : SampleReader(layout, batch, layout.value) {}
  // For one of a wide table's readings.
  SampleReader(const TableLayout& layout, const ArrayView& batch, const SampleColumn& value);

  // Whether every row is a float, so that KindAt() need not be called.
  bool all_floats() const { return all_floats_; }
  bool has_start_times() const { return start_times_ != nullptr; }
  RowKind KindAt(size_t row) const { return all_floats_ ? RowKind::kFloat : Classify(row); }

  // Rounded down to the millisecond.
  Timestamp TimeAt(size_t row) const {
    return plain_times_ ? times_->At<Timestamp>(row)
                        : ToMilliseconds(layout_->time, *times_, row).value_or(0);
  }
  FloatBits ValueAt(size_t row) const {
    return plain_values_ ? values_->At<FloatBits>(row)
                         : ToBits(CellNumber(*value_type_, *values_, row));
  }
  Timestamp StartTimeAt(size_t row) const;
  void ReadHistogram(size_t row, Histogram& out) const {
    layout_->histogram.Read(*histograms_, row, out);
  }

  // The columns' bytes from a row on, if they hold a Timestamp and a FloatBits a row. Else null.
  const char* plain_times(size_t row) const {
    return plain_times_ ? times_->Address(row, sizeof(Timestamp)) : nullptr;
  }
  const char* plain_values(size_t row) const {
    return plain_values_ ? values_->Address(row, sizeof(FloatBits)) : nullptr;
  }

  // For `count` rows from `first` on, which are all floats.
  void CopyFloats(size_t first, size_t count, Timestamp* times, FloatBits* values) const;

 private:
  static std::optional<Timestamp> ToMilliseconds(const SampleColumn& column, const ArrayView& array,
                                                 size_t row);
  RowKind Classify(size_t row) const;

  const TableLayout* layout_;
  const ArrayView* batch_;
  const ArrayView* times_;
  const ArrayView* values_;
  const ArrowType* value_type_;
  const ArrayView* start_times_ = nullptr;
  const ArrayView* histograms_ = nullptr;
  bool plain_times_;
  bool plain_values_;
  bool all_floats_;
};

inline constexpr std::string_view kBadTimeCause = "the time is out of the range of milliseconds";

}  // namespace millrace::arrow
