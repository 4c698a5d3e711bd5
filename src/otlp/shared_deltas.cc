#include "otlp/shared_deltas.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "model/serialization.h"
#include "storage/deltas/histogram_sum.h"

namespace millrace::otlp {
namespace {

absl::flat_hash_set<std::string_view> NamesInSeveralScopes(const SeriesTable& table,
                                                           size_t first_metric) {
  absl::flat_hash_map<std::string_view, uint32_t> first_scopes;
  absl::flat_hash_set<std::string_view> shared;
  for (size_t i = first_metric; i < table.metrics.size(); ++i) {
    const auto& [header, scope] = table.metrics[i];
    if (header.is_delta() && first_scopes.emplace(header.name, scope).first->second != scope)
      shared.insert(header.name);
  }
  return shared;
}

// Null for the row of a float.
storage::SampleRows::Extent* PackedHistogramOf(storage::SampleRows& rows, size_t row) {
  const auto found =
      std::ranges::lower_bound(rows.histograms, row, {}, &storage::SampleRows::HistogramRow::row);
  return found != rows.histograms.end() && found->row == row ? &found->packed : nullptr;
}

Histogram Unpacked(std::string_view packed) {
  Histogram histogram;
  ByteReader in(packed);
  UnpackHistogram(in, histogram);
  return histogram;
}

struct PlacedRow {
  std::tuple<uint64_t, uint64_t, Timestamp> place;  // Its labels' fingerprint, and its time.
  size_t row;

  auto operator<=>(const PlacedRow&) const = default;
};

// Puts the sum into the last row, which replaces the others in the store. Returns false if they
// cannot be added, and changes nothing then.
bool AddUpRows(std::span<const PlacedRow> same, storage::SampleRows& rows) {
  // Each addition takes a time that grows with the sum's width.
  constexpr size_t kMaxBuckets = 4096;
  storage::SampleRows::Extent* const last = PackedHistogramOf(rows, same.back().row);
  double number = 0;
  Histogram sum = last != nullptr ? Unpacked(rows.at(*last)) : Histogram();
  for (const PlacedRow& earlier : same.first(same.size() - 1)) {
    const storage::SampleRows::Extent* const packed = PackedHistogramOf(rows, earlier.row);
    if ((packed == nullptr) != (last == nullptr)) return false;
    if (packed == nullptr) {
      number += FromBits(rows.values[earlier.row]);
    } else if (sum.positive.counts.size() + sum.negative.counts.size() > kMaxBuckets ||
               !storage::AddToTotal(Unpacked(rows.at(*packed)), sum)) {
      return false;
    }
  }
  if (last == nullptr) {
    FloatBits& value = rows.values[same.back().row];
    value = ToBits(number + FromBits(value));
    return true;
  }
  const size_t offset = rows.bytes.size();
  PackHistogram(sum, rows.bytes);
  *last = {static_cast<uint32_t>(offset), static_cast<uint32_t>(rows.bytes.size() - offset)};
  return true;
}

}  // namespace

void AddUpSharedDeltas(const SeriesTable& table, size_t first_metric, size_t first_row,
                       storage::WriteBatch& batch) {
  storage::SampleRows& rows = batch.rows;
  if (first_row == rows.size() || table.metrics[first_metric].scope + 1 == table.scopes.size())
    return;
  const absl::flat_hash_set<std::string_view> shared = NamesInSeveralScopes(table, first_metric);
  if (shared.empty()) return;
  std::vector<PlacedRow> placed;
  std::vector<LabelView> labels;
  ByteBuffer packed;
  for (size_t row = first_row; row < rows.size(); ++row) {
    const uint32_t series = rows.series[row];
    const MetricHeader& metric = table.metrics[table.series[series].metric].header;
    // The appender reports labels that cannot be read.
    if (!metric.is_delta() || !shared.contains(metric.name) ||
        !table.ReadLabels(series, labels).ok())
      continue;
    packed.clear();
    PackLabels(labels, packed);
    const Fingerprint key = FingerprintOf(packed.view(), storage::kPackedLabelsKey);
    placed.push_back({{key.low, key.high, rows.times[row]}, row});
  }
  std::ranges::sort(placed);
  for (auto next = placed.begin(); next != placed.end();) {
    const auto first = next;
    while (next != placed.end() && next->place == first->place) ++next;
    if (next - first == 1 || AddUpRows({first, next}, rows)) continue;
    batch.rejections.Add(storage::RejectionCause::kMalformed, [&] {
      return Cat(storage::DescribeSeries(table, rows.series[first->row]),
                 ": the deltas of two scopes cannot be added, and the later one is kept; "
                 "give the scopes different names");
    });
  }
}

}  // namespace millrace::otlp
