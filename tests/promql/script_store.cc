#include "script_store.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "promql/engine/arithmetic.h"
#include "promql/engine/label_sets.h"
#include "promql/parser/go_text.h"
#include "storage/batch_builder.h"

namespace millrace {
namespace {

void OrThrow(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

Histogram Normalized(const promql::FloatHistogram& histogram) {
  Histogram stored = promql::ToStoredHistogram(histogram);
  OrThrow(NormalizeHistogram(stored));
  return stored;
}

// The _bucket, _count and _sum samples of one classic histogram at one time.
struct ClassicSample {
  std::map<double, double> cumulative;
  std::optional<double> count;
  double sum = 0;

  promql::FloatHistogram WithCustomBuckets() {
    promql::FloatHistogram histogram = {.schema = kCustomBucketsSchema, .sum = sum};
    histogram.count = count.value_or(cumulative.empty() ? 0 : cumulative.rbegin()->second);
    cumulative.emplace(promql::kInfinity, histogram.count);
    double below = 0;
    for (const auto& [upper, total] : cumulative) {
      const auto index = static_cast<int32_t>(histogram.custom_bounds.size());
      if (total != below) histogram.positive.push_back({index, total - below});
      if (upper != promql::kInfinity) histogram.custom_bounds.push_back(upper);
      below = total;
    }
    return histogram;
  }
};

std::vector<ScriptSeries> DeriveCustomBuckets(const std::vector<ScriptSeries>& all) {
  std::map<Labels, std::map<size_t, ClassicSample>> classics;
  for (const ScriptSeries& series : all) {
    const LabelsView own = series.labels.view();
    const std::string_view name = promql::MetricName(own);
    const std::string_view suffix = name.substr(std::min(name.rfind('_'), name.size()));
    const double upper = promql::GoParseFloat(LabelValue(own, "le")).value_or(promql::kNotANumber);
    if (suffix != "_count" && suffix != "_sum" && (suffix != "_bucket" || std::isnan(upper)))
      continue;
    std::vector<LabelView> labels(own.begin(), own.end());
    promql::SetLabel(labels, kMetricNameLabel, name.substr(0, name.size() - suffix.size()));
    promql::SetLabel(labels, "le", "");
    for (size_t i = 0; i < series.values.size(); ++i) {
      const ScriptValue& value = series.values[i];
      if (value.is_gap || value.histogram) continue;
      ClassicSample& sample = classics[Labels(labels)][i];
      if (suffix == "_bucket") sample.cumulative.emplace(upper, value.number);
      if (suffix == "_count") sample.count = value.number;
      if (suffix == "_sum") sample.sum = value.number;
    }
  }
  std::vector<ScriptSeries> derived;
  for (auto& [labels, samples] : classics) {
    std::vector<ScriptValue>& values = derived.emplace_back(ScriptSeries{labels}).values;
    for (auto& [i, sample] : samples) {
      values.resize(i, {.is_gap = true});
      values.push_back({.histogram = sample.WithCustomBuckets()});
    }
  }
  return derived;
}

}  // namespace

ScriptStore::ScriptStore(StoredIn place) : place_(place), clock_(100 * 365 * kDayMs) {
  db::DbOptions options = {.dir = "data"};
  options.wal.first_segment_bytes = 64 << 10;
  auto db = db::Db::Open({fs_, clock_, commits_}, std::move(options));
  OrThrow(db.status());
  db_ = *std::move(db);
}

void ScriptStore::Load(const LoadCommand& load) {
  std::vector<ScriptSeries> all = load.series;
  if (load.derives_custom_buckets) {
    std::ranges::move(DeriveCustomBuckets(load.series), std::back_inserter(all));
  }
  std::vector<Sample> samples;
  for (const ScriptSeries& series : all) {
    for (size_t i = 0; i < series.values.size(); ++i) {
      const Timestamp time = static_cast<int64_t>(i) * load.step_ms;
      if (!series.values[i].is_gap) samples.push_back({&series.labels, time, &series.values[i]});
    }
  }
  if (place_ == StoredIn::kHead) return Write(samples);
  // Two flushes leave blocks that overlap.
  std::ranges::shuffle(samples, random_);
  const std::span<const Sample> shuffled = samples;
  for (const auto half :
       {shuffled.first(samples.size() / 2), shuffled.subspan(samples.size() / 2)}) {
    Write(half);
    OrThrow(db_->Flush());
  }
}

void ScriptStore::Write(std::span<const Sample> samples) {
  storage::BatchBuilder builder;
  std::map<const Labels*, uint32_t> numbers;
  for (const auto& [labels, time, value] : samples) {
    if (!numbers.contains(labels)) numbers[labels] = builder.AddSeries(labels->view());
    const Timestamp start = value->start_offset_ms ? time + *value->start_offset_ms : kNoStartTime;
    if (value->histogram) {
      builder.batch().rows.AddHistogram(numbers[labels], time, Normalized(*value->histogram),
                                        start);
    } else {
      builder.batch().rows.AddFloat(numbers[labels], time, ToBits(value->number), start);
    }
  }
  std::optional<storage::WriteResult> result;
  db_->Write(builder.batch(), [&result](storage::WriteResult done) { result = std::move(done); });
  OrThrow(result.value().status);
  if (result->rejections.total() != 0) throw std::runtime_error(result->rejections.Describe());
}

}  // namespace millrace
