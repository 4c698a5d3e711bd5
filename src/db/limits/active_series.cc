#include "db/limits/active_series.h"

#include <algorithm>
#include <numeric>

#include "base/fingerprint.h"
#include "base/text.h"
#include "model/serialization.h"
#include "model/tenant_label.h"
#include "storage/write.h"

namespace millrace::db {
namespace {

// The worst case, while a hash table doubles and its old array still exists.
constexpr size_t kBytesPerActiveSeries = 32;
constexpr size_t kBytesPerLimitedValue = 128;

uint64_t HashOfValue(std::string_view value) {
  return FingerprintOf(value, storage::kSymbolKey).low;
}

template <typename Counts>
uint64_t SumOfPeriods(const Counts& counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

}  // namespace

std::string ActiveSeries::ExceededLimit::Describe(LabelsView labels) const {
  constexpr size_t kMaxShownBytes = 128;
  if (kind == kMemory) {
    return Cat("is new, and there is no memory to count more than ", limit,
               " active series (--memory.limit)");
  }
  const std::string reached = Cat(" has reached its limit of ", limit, " active series (limits.");
  if (kind == kTotal) return Cat("is new, and the store", reached, "series in --config.file)");
  const std::string value = Quote(LabelValue(labels, label).substr(0, kMaxShownBytes));
  if (label == kMetricNameLabel)
    return Cat("is new, and metric ", value, reached, "per_metric in --config.file)");
  if (label == kTenantLabel)
    return Cat("is new, and the tenant ", value, reached,
               "per_tenant or per_label in --config.file)");
  return Cat("is new, and ", FormatLabelName(label), "=", value, reached,
             "per_label in --config.file)");
}

uint64_t ActiveSeries::LimitedLabel::LimitOf(uint64_t value) const {
  const auto exception = exceptions.find(value);
  return exception == exceptions.end() ? limit : exception->second;
}

void ActiveSeries::LimitedLabel::RaiseFill(uint64_t value, const Counts& of_value) {
  if (const uint64_t most = LimitOf(value); most != 0)
    fill = std::max(fill, static_cast<double>(SumOfPeriods(of_value)) / most);
}

ActiveSeries::ActiveSeries(const SeriesLimits& limits, size_t max_bytes) : max_bytes_(max_bytes) {
  for (const auto& [name, of_values] : limits.per_label) labels_.push_back({.name = name});
  TrySetLimits(limits);
}

bool ActiveSeries::TrySetLimits(const SeriesLimits& limits) {
  const MutexLock lock(mutex_);
  const auto is_limited = [&](const LimitedLabel& label) {
    return limits.per_label.contains(label.name);
  };
  if (labels_.size() != limits.per_label.size() || !std::ranges::all_of(labels_, is_limited))
    return false;
  limit_ = limits.series;
  for (LimitedLabel& label : labels_) {
    const ValueLimits& given = limits.per_label.at(label.name);
    label.limit = given.series;
    label.exceptions.clear();
    for (const auto& [value, limit] : given.exceptions)
      label.exceptions[HashOfValue(value)] = limit;
    label.fill = 0;
    for (const auto& [value, counts] : label.counts) label.RaiseFill(value, counts);
  }
  return true;
}

ActiveSeries::Entry ActiveSeries::EntryOf(LabelsView labels) {
  thread_local ByteBuffer packed;
  packed.clear();
  PackLabels(labels, packed);
  const Entry entry = {FingerprintOf(packed.view(), storage::kPackedLabelsKey).low | kReserved};
  constexpr size_t kMaxKeptBytes = 64 << 10;
  if (packed.capacity() > kMaxKeptBytes) packed = ByteBuffer();
  return entry;
}

bool ActiveSeries::IsOutOfMemory() const {
  size_t bytes = entries_.size() * kBytesPerActiveSeries;
  for (const LimitedLabel& label : labels_) bytes += label.counts.size() * kBytesPerLimitedValue;
  return bytes >= max_bytes_;
}

// Per-label limits are checked before the total limit, since they say more about the cause.
std::optional<ActiveSeries::ExceededLimit> ActiveSeries::FindExceededLimit(
    LabelsView labels) const {
  for (const LimitedLabel& label : labels_) {
    const auto counted = label.counts.find(HashOfValue(LabelValue(labels, label.name)));
    if (counted == label.counts.end()) continue;
    const uint64_t limit = label.LimitOf(counted->first);
    if (limit != 0 && SumOfPeriods(counted->second) >= limit)
      return ExceededLimit{ExceededLimit::kLabel, limit, label.name};
  }
  if (limit_ != 0 && SumOfPeriods(counts_) >= limit_)
    return ExceededLimit{ExceededLimit::kTotal, limit_};
  if (IsOutOfMemory()) return ExceededLimit{ExceededLimit::kMemory, entries_.size()};
  return std::nullopt;
}

void ActiveSeries::Renew(const Entry& entry, LabelsView labels) {
  const uint64_t before = entry.period();
  if (before == period_) return;
  entry.bits = entry.key() | period_;
  const auto move = [before, period = period_](Counts& counts) {
    // A count is zero here only if two series share a hash.
    if (before != kReserved && counts[before] > 0) --counts[before];
    ++counts[period];
  };
  move(counts_);
  for (LimitedLabel& label : labels_) {
    const std::string_view value = LabelValue(labels, label.name);
    if (value.empty()) continue;
    auto& [hash, counts] = *label.counts.try_emplace(HashOfValue(value)).first;
    move(counts);
    if (before == kReserved) label.RaiseFill(hash, counts);
  }
}

std::optional<ActiveSeries::ExceededLimit> ActiveSeries::Admit(LabelsView labels) {
  const Entry wanted = EntryOf(labels);
  const MutexLock lock(mutex_);
  auto entry = entries_.find(wanted);
  if (entry == entries_.end()) {
    if (std::optional<ExceededLimit> exceeded = FindExceededLimit(labels)) return exceeded;
    entry = entries_.insert(wanted).first;
  }
  Renew(*entry, labels);
  return std::nullopt;
}

void ActiveSeries::ForceAdd(LabelsView labels) {
  const Entry entry = EntryOf(labels);
  const MutexLock lock(mutex_);
  if (!IsOutOfMemory()) Renew(*entries_.insert(entry).first, labels);
}

void ActiveSeries::Reserve(LabelsView labels) {
  const Entry entry = EntryOf(labels);
  const MutexLock lock(mutex_);
  if (!IsOutOfMemory()) entries_.insert(entry);
}

void ActiveSeries::ReserveAllOf(const ActiveSeries& other) {
  const MutexLock lock(mutex_);
  const MutexLock other_lock(other.mutex_);
  for (const Entry entry : other.entries_) entries_.insert({entry.key() | kReserved});
}

bool ActiveSeries::IsAdded(LabelsView labels) const {
  const Entry wanted = EntryOf(labels);
  const MutexLock lock(mutex_);
  const auto entry = entries_.find(wanted);
  return entry != entries_.end() && entry->period() != kReserved;
}

void ActiveSeries::StartNextPeriod() {
  const MutexLock lock(mutex_);
  period_ = (period_ + 1) % kPeriods;
  counts_[period_] = 0;
  // Reservations are all made in the table's first period, and expire when that period does.
  absl::erase_if(entries_, [period = period_](Entry entry) {
    return entry.period() == period || (entry.period() == kReserved && period == 0);
  });
  if (entries_.size() < entries_.capacity() / 4) entries_.rehash(0);
  for (LimitedLabel& label : labels_) {
    label.fill = 0;
    for (auto& [value, counts] : label.counts) {
      counts[period_] = 0;
      label.RaiseFill(value, counts);
    }
    absl::erase_if(label.counts, [](const auto& value) { return value.second == Counts(); });
    if (label.counts.size() < label.counts.capacity() / 4) label.counts.rehash(0);
  }
}

uint64_t ActiveSeries::count() const {
  const MutexLock lock(mutex_);
  return SumOfPeriods(counts_);
}

std::optional<uint64_t> ActiveSeries::CountWith(LabelView label) const {
  const MutexLock lock(mutex_);
  const auto limited = std::ranges::find(labels_, label.name, &LimitedLabel::name);
  if (limited == labels_.end()) return std::nullopt;
  const auto counted = limited->counts.find(HashOfValue(label.value));
  return counted == limited->counts.end() ? 0 : SumOfPeriods(counted->second);
}

double ActiveSeries::Fill(std::string_view label) const {
  const MutexLock lock(mutex_);
  if (label.empty()) return limit_ == 0 ? 0 : static_cast<double>(SumOfPeriods(counts_)) / limit_;
  const auto found = std::ranges::find(labels_, label, &LimitedLabel::name);
  return found == labels_.end() ? 0 : found->fill;
}

}  // namespace millrace::db
