#include "arrow/convert/sample_reader.h"

namespace millrace::arrow {

SampleReader::SampleReader(const TableLayout& layout, const ArrayView& batch,
                           const SampleColumn& value)
    : layout_(&layout),
      batch_(&batch),
      times_(&batch.children[layout.time.position]),
      values_(&batch.children[value.position]),
      value_type_(&value.type),
      plain_values_(value.type == kArrowDouble) {
  if (layout.start_time) start_times_ = &batch.children[layout.start_time->position];
  if (layout.histogram_position) histograms_ = &batch.children[*layout.histogram_position];
  const SampleColumn& time = layout.time;
  const bool may_overflow = time.scale == 0 || time.type.kind == ArrowKind::kUnsigned;
  plain_times_ = time.type.width == 8 && time.scale == 3 && !may_overflow && !time.is_date_number;
  all_floats_ = batch.validity == nullptr && times_->validity == nullptr &&
                values_->validity == nullptr && value.type.kind != ArrowKind::kNull &&
                histograms_ == nullptr && !may_overflow;
}

std::optional<Timestamp> SampleReader::ToMilliseconds(const SampleColumn& column,
                                                      const ArrayView& array, size_t row) {
  const int64_t ticks = array.IntegerAt(row, column.type);
  if (column.type.kind == ArrowKind::kUnsigned && ticks < 0) return std::nullopt;
  if (column.is_date_number && ticks != 0) return DateOfNumber(ticks);
  if (column.type.kind == ArrowKind::kDate && column.type.width == 4) return ticks * kDayMs;
  if (column.scale == 9) return FloorDivide(ticks, 1'000'000);
  if (column.scale == 6) return FloorDivide(ticks, 1'000);
  Timestamp time = ticks;
  if (column.scale == 0 && __builtin_mul_overflow(ticks, kSecondMs, &time)) return std::nullopt;
  return time;
}

SampleReader::RowKind SampleReader::Classify(size_t row) const {
  if (!batch_->IsValid(row) || !times_->IsValid(row)) return RowKind::kEmpty;
  const bool is_histogram = histograms_ != nullptr && histograms_->IsValid(row);
  if (!is_histogram && (value_type_->kind == ArrowKind::kNull || !values_->IsValid(row))) {
    return RowKind::kEmpty;
  }
  if (!plain_times_ && !ToMilliseconds(layout_->time, *times_, row)) return RowKind::kBadTime;
  return is_histogram ? RowKind::kHistogram : RowKind::kFloat;
}

Timestamp SampleReader::StartTimeAt(size_t row) const {
  if (start_times_ == nullptr || !start_times_->IsValid(row)) return kNoStartTime;
  return ToMilliseconds(*layout_->start_time, *start_times_, row).value_or(kNoStartTime);
}

void SampleReader::CopyFloats(size_t first, size_t count, Timestamp* times,
                              FloatBits* values) const {
  if (plain_times_) {
    std::memcpy(times, times_->Address(first, sizeof(*times)), count * sizeof(*times));
  } else {
    for (size_t i = 0; i < count; ++i) times[i] = TimeAt(first + i);
  }
  if (plain_values_) {
    std::memcpy(values, values_->Address(first, sizeof(*values)), count * sizeof(*values));
  } else {
    for (size_t i = 0; i < count; ++i) values[i] = ValueAt(first + i);
  }
}

}  // namespace millrace::arrow
