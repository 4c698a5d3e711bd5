#include "arrow/convert/table_builder.h"

#include <algorithm>

#include "arrow/convert/table_layout.h"
#include "base/text.h"

namespace millrace::arrow {
namespace {

absl::Status CheckLabelRules(LabelsView labels) {
  std::vector<LabelView> copy(labels.begin(), labels.end());
  return Canonicalize(copy, {SIZE_MAX, SIZE_MAX});
}

template <typename T>
const char* BytesOf(const Buffer<T>& buffer) {
  return reinterpret_cast<const char*>(buffer.data());
}

}  // namespace

absl::StatusOr<TableBuilder::Column*> TableBuilder::FindOrAddColumn(std::string_view label,
                                                                    LabelsView labels) {
  const auto place = std::ranges::lower_bound(columns_, label, {}, &Column::label);
  if (place != columns_.end() && (*place)->label == label) return place->get();
  if (columns_.size() == max_labels_) {
    return absl::InvalidArgumentError(
        Cat("its table would have over ", max_labels_, " label columns"));
  }
  MR_TRY(CheckLabelRules(labels));
  auto column = std::make_unique<Column>();
  column->label = label;
  column->name = ColumnNameOfLabel(label);
  return columns_.insert(place, std::move(column))->get();
}

// Series that follow each other mostly have the same label names, and many of the same values.
absl::Status TableBuilder::StartSeries(LabelsView labels) {
  EndRun();
  current_.clear();
  ++series_count_;
  if (previous_columns_.size() < labels.size()) previous_columns_.resize(labels.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto [name, value] = labels[i];
    if (value.empty() && !name.empty()) continue;
    Column* column = previous_columns_[i];
    if (column == nullptr || !SameText(column->label, name)) [[unlikely]] {
      MR_ASSIGN(column, FindOrAddColumn(name, labels));
      previous_columns_[i] = column;
    }
    if (column->last_series == series_count_) return CheckLabelRules(labels);
    column->last_series = series_count_;
    if (!SameText(column->values[column->last_code], value)) {
      if (!IsAscii(value) && !IsValidUtf8(value)) return CheckLabelRules(labels);
      column->last_code = column->values.Intern(value);
    }
    current_.push_back(column);
  }
  return absl::OkStatus();
}

void TableBuilder::EndRun() {
  if (rows() == (run_ends_.empty() ? 0 : run_ends_.back())) return;
  for (Column* column : current_) {
    if (column->codes.size() < run_ends_.size())
      column->codes.resize(run_ends_.size(), kAbsentValue);
    column->codes.push_back(column->last_code);
  }
  run_ends_.push_back(rows());
}

// For the row that is about to be added.
void TableBuilder::SetStartTime(Timestamp start) {
  extras_.start_times = true;
  has_start_time_.Append(false, rows() - start_times_.size());
  has_start_time_.Append(true);
  start_times_.resize(rows(), kNoStartTime);
  start_times_.push_back(start);
}

void TableBuilder::AddHistogram(Timestamp time, const Histogram& histogram, Timestamp start) {
  extras_.histograms = true;
  histograms_.Set(rows(), histogram);
  has_value_.Append(true, rows() - has_value_.size());
  has_value_.Append(false);
  AddFloat(time, 0, start);
}

void TableBuilder::Add(const storage::SampleBatchView& samples) {
  if (samples.histograms.empty() && samples.start_times.empty()) {
    times_.append(samples.times);
    values_.append(samples.values);
    return;
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    const Timestamp start = samples.start_times.empty() ? kNoStartTime : samples.start_times[i];
    if (samples.histograms.empty()) {
      AddFloat(samples.times[i], samples.values[i], start);
    } else {
      AddHistogram(samples.times[i], samples.histograms[i], start);
    }
  }
}

void TableBuilder::Include(Extras extras) {
  extras_.start_times |= extras.start_times;
  extras_.histograms |= extras.histograms;
}

size_t TableBuilder::dictionary_bytes() const {
  size_t bytes = 0;
  for (const auto& column : columns_) bytes += column->values.bytes();
  return bytes;
}

const char* TableBuilder::Zeros() {
  zeros_.resize(std::max(zeros_.size(), (rows() + 1) * sizeof(uint64_t)), 0);
  return zeros_.data();
}

void TableBuilder::DescribeSamples() {
  size_t next = 0;
  const auto add = [&](std::string_view name, const ArrowType& type, const char* values) {
    schema_.children[next] = {std::string(name), type};
    batch_.children[next] = {.length = rows(), .values = values};
    return next++;
  };
  add(kTimeColumnName, kArrowMilliseconds, BytesOf(times_));
  has_value_.Append(true, rows() - has_value_.size());
  has_value_.Describe(batch_.children[add(kValueColumnName, kArrowDouble, BytesOf(values_))]);

  if (extras_.start_times && start_times_.empty()) {
    const size_t at = add(kStartColumnName, kArrowMilliseconds, nullptr);
    DescribeNulls(schema_.children[at], rows(), Zeros(), batch_.children[at]);
  } else if (extras_.start_times) {
    has_start_time_.Append(false, rows() - start_times_.size());
    start_times_.resize(rows(), kNoStartTime);
    has_start_time_.Describe(
        batch_.children[add(kStartColumnName, kArrowMilliseconds, BytesOf(start_times_))]);
  }
  if (!extras_.histograms) return;
  schema_.children[next] = HistogramField(kHistogramColumnName);
  if (histograms_.empty()) {
    DescribeNulls(schema_.children[next], rows(), Zeros(), batch_.children[next]);
  } else {
    histograms_.Describe(rows(), batch_.children[next]);
  }
}

template <typename Index>
void TableBuilder::ExpandIndices(Column& column) {
  column.indices.resize(rows() * sizeof(Index));
  auto* const indices = reinterpret_cast<Index*>(column.indices.data());
  const std::span<const ValueCode> codes = column.codes;
  const auto index_of = [](ValueCode code) { return static_cast<Index>(std::max(code, 1U) - 1); };
  if (codes.size() == rows()) {
    std::ranges::transform(codes, indices, index_of);
    return;
  }
  constexpr size_t kBlock = 16;  // A fixed count, so that the compiler makes vector code.
  for (size_t run = 0, row = 0; run < codes.size(); ++run) {
    const Index index = index_of(codes[run]);
    const size_t end = run_ends_[run];
    for (; row + kBlock <= end; row += kBlock) {
      for (size_t i = 0; i < kBlock; ++i) indices[row + i] = index;
    }
    for (; row < end; ++row) indices[row] = index;
  }
}

void TableBuilder::DescribeLabel(Column& column, ArrowField& field, ArrayView& array) {
  const ValueTable& values = column.values;
  const bool large = values.text().size() > INT32_MAX;
  const int index_width = values.size() <= INT8_MAX ? 1 : values.size() <= INT16_MAX ? 2 : 4;
  field.name = column.name;
  field.type = {ArrowKind::kUtf8, large ? 8 : 4};
  field.index = {ArrowKind::kSigned, index_width};
  field.children.clear();

  const std::span<const int64_t> offsets = values.offsets();
  for (const int64_t offset : offsets.subspan(column.dictionary_offsets.size())) {
    column.dictionary_offsets.push_back(static_cast<int32_t>(offset));
  }
  array.children.resize(1);
  array.children[0] = {.length = values.size(),
                       .values = large ? reinterpret_cast<const char*>(offsets.data())
                                       : BytesOf(column.dictionary_offsets),
                       .text = values.text().data()};
  if (column.codes.empty()) return DescribeNulls(field, rows(), Zeros(), array);

  column.codes.resize(run_ends_.size(), kAbsentValue);
  if (index_width == 1) ExpandIndices<int8_t>(column);
  if (index_width == 2) ExpandIndices<int16_t>(column);
  if (index_width == 4) ExpandIndices<int32_t>(column);
  array.values = column.indices.data();
  column.present.Clear();
  for (size_t run = 0; run < run_ends_.size();) {
    const bool present = column.codes[run] != kAbsentValue;
    while (run < run_ends_.size() && (column.codes[run] != kAbsentValue) == present) ++run;
    column.present.Append(present, run_ends_[run - 1] - column.present.size());
  }
  column.present.Describe(array);
}

void TableBuilder::Describe() {
  EndRun();
  const auto is_used = [](const auto& column) { return column->values.size() != 0; };
  size_t next = 2 + size_t{extras_.start_times} + size_t{extras_.histograms};
  const size_t count = next + std::ranges::count_if(columns_, is_used);
  schema_.children.resize(count);
  batch_.children.resize(count);
  batch_.length = rows();
  DescribeSamples();
  for (const auto& column : columns_) {
    if (!is_used(column)) continue;
    DescribeLabel(*column, schema_.children[next], batch_.children[next]);
    ++next;
  }
}

void TableBuilder::ClearRows() {
  for (const auto& column : columns_) column->codes.clear();
  run_ends_.clear();
  times_.clear();
  values_.clear();
  has_value_.Clear();
  start_times_.clear();
  has_start_time_.Clear();
  histograms_.Clear();
}

void TableBuilder::Clear() {
  ClearRows();
  extras_ = {};
  current_.clear();
  // Columns that this table did not use would pile up, and count against the limit.
  if (std::erase_if(columns_, [](const auto& column) { return column->values.size() == 0; }) != 0) {
    previous_columns_.clear();
  }
  for (const auto& column : columns_) {
    column->values.Clear();
    column->last_code = kAbsentValue;
    column->dictionary_offsets.clear();
  }
}

}  // namespace millrace::arrow
