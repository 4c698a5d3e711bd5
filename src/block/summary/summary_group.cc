#include "block/summary/summary_group.h"

#include <algorithm>
#include <cmath>

#include "block/chunk_format.h"
#include "codec/column/column.h"
#include "codec/column/histogram_column.h"

namespace millrace::block {
namespace {

// An error counts in units of 2^-20 of the last of its sum's 52 bits.
int ErrorExponent(double sum) { return std::isfinite(sum) && sum != 0 ? 72 - std::ilogb(sum) : 0; }

int64_t BitsOf(double value) { return static_cast<int64_t>(ToBits(value)); }

int64_t FieldOf(const Summary& summary, SummaryColumn column) {
  switch (column) {
    case SummaryColumn::kLastTime:
      return summary.times.max;
    case SummaryColumn::kDuration:
      return summary.times.max - summary.times.min;
    case SummaryColumn::kCount:
      return summary.count;
    case SummaryColumn::kFlags:
      return summary.flags;
    case SummaryColumn::kInterval:
      return summary.interval_ms;
    case SummaryColumn::kLastStep:
      return summary.last_step_ms;
    case SummaryColumn::kTailCount:
      return summary.tail_count;
    case SummaryColumn::kTailDuration:
      return summary.tail_ms;
    case SummaryColumn::kStartTime:
      return summary.start_time;
    case SummaryColumn::kFirst:
      return static_cast<int64_t>(summary.first);
    case SummaryColumn::kTail:
      return static_cast<int64_t>(summary.tail);
    case SummaryColumn::kLast:
      return static_cast<int64_t>(summary.last);
    case SummaryColumn::kMin:
      return BitsOf(summary.min);
    case SummaryColumn::kMax:
      return BitsOf(summary.max);
    case SummaryColumn::kSum:
      return BitsOf(summary.sum);
    case SummaryColumn::kError:
      return BitsOf(std::ldexp(summary.error, ErrorExponent(summary.sum)));
  }
  return 0;
}

bool IsSampleColumn(SummaryColumn column) {
  return SummaryColumn::kFirst <= column && column <= SummaryColumn::kLast;
}

// The column that one of floats equals if it is left out. Any other is then all zeros.
SummaryColumn StandIn(SummaryColumn column) {
  if (column == SummaryColumn::kMin) return SummaryColumn::kFirst;
  const bool is_like_last = column == SummaryColumn::kFirst || column == SummaryColumn::kTail ||
                            column == SummaryColumn::kMax;
  return is_like_last ? SummaryColumn::kLast : column;
}

bool CanLeaveOut(std::span<const Summary> group, SummaryColumn column) {
  const SummaryColumn other = StandIn(column);
  return std::ranges::all_of(group, [&](const Summary& one) {
    if (column == SummaryColumn::kTail && one.tail_count == 0) return true;
    if (column >= SummaryColumn::kMin && (one.flags & Summary::kOrdered) == 0) return true;
    return FieldOf(one, column) == (other == column ? 0 : FieldOf(one, other));
  });
}

void PutSummaryColumn(std::span<const Summary> group, std::span<const Histogram> histograms,
                      SummaryColumn column, ByteBuffer& out) {
  if (group[0].type != SummaryType::kFloats && IsSampleColumn(column)) {
    std::vector<Histogram> samples;
    samples.reserve(group.size());
    for (const Summary& one : group) samples.push_back(histograms[FieldOf(one, column)]);
    return codec::PutHistogramColumn(samples, out);
  }
  if (CanLeaveOut(group, column)) return;
  std::array<FloatBits, kMaxGroupSummaries> storage;
  const std::span<FloatBits> fields(storage.data(), group.size());
  for (size_t i = 0; i < group.size(); ++i) fields[i] = FieldOf(group[i], column);
  if (column < SummaryColumn::kFirst) return codec::PutIntegerColumn(codec::AsSigned(fields), out);
  codec::PutFloatColumn(fields, out);
}

// A group has one type, and no more histograms than a column may hold.
size_t CountForGroup(std::span<const Summary> summaries, std::span<const Histogram> histograms) {
  const SummaryType type = summaries[0].type;
  size_t weight = 0;
  size_t count = 0;
  for (const Summary& one : summaries.first(std::min(summaries.size(), kMaxGroupSummaries))) {
    if (one.type != type) break;
    if (type != SummaryType::kFloats) {
      weight += std::max({codec::HistogramWeight(histograms[one.first]),
                          codec::HistogramWeight(histograms[one.tail]),
                          codec::HistogramWeight(histograms[one.last])});
      if (count > 0 && weight > codec::kMaxHistogramColumnWeight) break;
    }
    ++count;
  }
  return count;
}

bool IsSound(SummaryColumn column, std::span<const int64_t> values) {
  if (column == SummaryColumn::kLastTime) return codec::RisesStrictly(values);
  if (column != SummaryColumn::kDuration) return true;
  int64_t all_bits = 0;
  for (const int64_t value : values) all_bits |= value;
  return all_bits >= 0;
}

}  // namespace

bool CanStoreError(double sum, double error) {
  return ErrorFromStored(sum, std::ldexp(error, ErrorExponent(sum))) == error;
}

double ErrorFromStored(double sum, double stored) {
  return stored == 0 ? 0 : std::ldexp(stored, -ErrorExponent(sum));
}

size_t PutSummaryGroup(std::span<const Summary> summaries, std::span<const Histogram> histograms,
                       ByteBuffer& out) {
  const std::span<const Summary> group = summaries.first(CountForGroup(summaries, histograms));
  PutVarint(out, group.size());
  PutFixed(out, group[0].type);
  ByteBuffer bytes;
  for (size_t column = 0; column < kSummaryColumns; ++column) {
    bytes.clear();
    PutSummaryColumn(group, histograms, static_cast<SummaryColumn>(column), bytes);
    PutString(out, bytes.view());
  }
  return group.size();
}

void SummaryGroup::Parse(std::string_view body) {
  ByteReader in(body);
  const uint64_t size = in.Varint();
  type_ = in.Fixed<SummaryType>();
  for (std::string_view& column : stored_) column = in.String();
  ok_ = in.ok() && in.empty() && size > 0 && size <= kMaxGroupSummaries &&
        type_ <= SummaryType::kFloatHistograms;
  size_ = ok_ ? size : 0;
  columns_ = {};
  has_histograms_ = {};
  decoded_.clear();
  decoded_.reserve(kSummaryColumns * size_ + 1);
}

const int64_t* SummaryGroup::Decode(SummaryColumn column) {
  const auto at = static_cast<size_t>(column);
  if (!Has(column) && StandIn(column) != column) return columns_[at] = (*this)[StandIn(column)];
  const std::span<int64_t> out(decoded_.Extend(size_), size_);
  ByteReader in(stored_[at]);
  if (Has(column) && column < SummaryColumn::kFirst) {
    codec::ReadIntegerColumn(in, out);
  } else if (Has(column)) {
    codec::ReadFloatColumn(in, {reinterpret_cast<FloatBits*>(out.data()), out.size()});
  }
  if (Has(column) && in.ok() && !IsSound(column, out)) in.Fail();
  if (!Has(column) || !in.ok()) std::ranges::fill(out, 0);
  ok_ &= in.ok() && in.empty() && (Has(column) || column != SummaryColumn::kLastTime || size_ == 1);
  return columns_[at] = out.data();
}

const Histogram* SummaryGroup::Histograms(SummaryColumn column) {
  const size_t at = static_cast<size_t>(column) - static_cast<size_t>(SummaryColumn::kFirst);
  std::vector<Histogram>& out = histograms_[at];
  if (std::exchange(has_histograms_[at], true)) return out.data();
  if (out.size() < size_) out.resize(size_);
  ByteReader in(stored_[static_cast<size_t>(column)]);
  codec::ReadHistogramColumn(in, {out.data(), size_});
  ok_ &= in.ok() && in.empty();
  return out.data();
}

size_t SummaryGroup::memory_bytes() const {
  size_t bytes = decoded_.capacity() * sizeof(int64_t);
  for (const std::vector<Histogram>& column : histograms_) {
    if (column.empty()) continue;
    bytes +=
        column.size() * (sizeof(Histogram) + sizeof(int64_t) * codec::HistogramWeight(column[0]));
  }
  return bytes;
}

}  // namespace millrace::block
