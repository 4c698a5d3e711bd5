#include "storage/testing/model_store.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::storage {
namespace {

using ModelRows = std::vector<std::pair<Labels, ModelSeries>>;

class ModelIterator final : public SeriesIterator {
 public:
  ModelIterator(const ModelRows& rows, size_t max_batch) : rows_(rows), max_batch_(max_batch) {}

  absl::Status Seek(size_t index) override {
    row_ = &rows_.at(index);
    labels_ = row_->first;
    next_ = row_->second.samples.begin();
    return absl::OkStatus();
  }

  LabelsView labels() const override { return labels_.view(); }

  absl::StatusOr<SampleBatchView> Next() override {
    // New memory for each batch, so that a sanitizer catches the use of an old one.
    batch_ = Columns();
    bool has_start = false;
    for (; next_ != row_->second.samples.end() && batch_.times.size() < max_batch_; ++next_) {
      const ModelSample& sample = next_->second;
      if (sample.histogram ? !batch_.values.empty() : !batch_.histograms.empty()) break;
      batch_.times.push_back(next_->first);
      batch_.starts.push_back(sample.start_time);
      has_start |= sample.start_time != kNoStartTime;
      if (sample.histogram) {
        batch_.histograms.push_back(*sample.histogram);
      } else {
        batch_.values.push_back(sample.value);
      }
    }
    if (!has_start) batch_.starts.clear();
    return SampleBatchView{batch_.times, batch_.values, batch_.histograms, batch_.starts};
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    out.assign(row_->second.exemplars.begin(), row_->second.exemplars.end());
    return absl::OkStatus();
  }

 private:
  struct Columns {
    std::vector<Timestamp> times;
    std::vector<FloatBits> values;
    std::vector<Histogram> histograms;
    std::vector<Timestamp> starts;
  };

  const ModelRows& rows_;
  const size_t max_batch_;
  const ModelRows::value_type* row_ = nullptr;
  Labels labels_;
  std::map<Timestamp, ModelSample>::const_iterator next_;
  Columns batch_;
};

class ModelList final : public SeriesSet {
 public:
  ModelList(ModelRows rows, size_t max_batch) : rows_(std::move(rows)), max_batch_(max_batch) {}

  size_t size() const override { return rows_.size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<ModelIterator>(rows_, max_batch_);
  }

 private:
  const ModelRows rows_;
  const size_t max_batch_;
};

void EraseTimes(ModelSeries& series, TimeRange range, bool inside) {
  std::erase_if(series.samples, [&](const auto& at) { return range.Contains(at.first) == inside; });
  std::erase_if(series.exemplars,
                [&](const auto& at) { return range.Contains(at.time) == inside; });
}

absl::Status AddBatch(const SampleBatchView& batch, ModelSeries& series) {
  if (batch.values.size() + batch.histograms.size() != batch.size() ||
      (!batch.values.empty() && !batch.histograms.empty()) ||
      (!batch.start_times.empty() && batch.start_times.size() != batch.size())) {
    return absl::InternalError("a batch's columns differ in length");
  }
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!series.samples.empty() && batch.times[i] <= series.samples.rbegin()->first) {
      return absl::InternalError(Cat("time ", batch.times[i], " is out of order"));
    }
    ModelSample& sample = series.samples[batch.times[i]];
    if (batch.values.empty()) {
      sample.histogram = batch.histograms[i];
    } else {
      sample.value = batch.values[i];
    }
    if (!batch.start_times.empty()) sample.start_time = batch.start_times[i];
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelSeries> ReadModelSeries(SeriesIterator& iter) {
  ModelSeries series;
  while (true) {
    MR_ASSIGN(const SampleBatchView batch, iter.Next());
    if (batch.empty()) break;
    MR_TRY(AddBatch(batch, series));
  }
  std::vector<Exemplar> exemplars;
  MR_TRY(iter.ReadExemplars(exemplars));
  series.exemplars.insert(exemplars.begin(), exemplars.end());
  if (!std::ranges::equal(exemplars, series.exemplars)) {
    return absl::InternalError("the exemplars are not sorted and distinct");
  }
  return series;
}

ModelSeries RandomModelSeries(std::mt19937_64& random, TimeRange range) {
  const auto any_time = [&] {
    return std::uniform_int_distribution<Timestamp>(range.min, range.max)(random);
  };
  ModelSeries series;
  for (uint64_t count = 1 + random() % 60; count > 0; --count) series.samples[any_time()];
  const bool has_starts = random() % 4 == 0;
  const bool changes_type = random() % 4 == 0;
  bool histograms = random() % 4 == 0;
  Histogram histogram = RandomHistogram(random);
  for (auto& [time, sample] : series.samples) {
    if (changes_type && random() % 6 == 0) histograms = !histograms;
    if (histograms) {
      sample.histogram = histogram = NextHistogram(histogram, random);
    } else {
      sample.value = AwkwardFloat(random);
    }
    if (has_starts && random() % 4 != 0) sample.start_time = SaturatingAdd(time, -7);
  }
  while (random() % 3 == 0) {
    series.exemplars.insert(
        {any_time(), ToBits(random() % 2), LabelsOf(Cat("{trace_id=\"", random() % 2, "\"}"))});
  }
  return series;
}

}  // namespace

void ModelStore::Write(const StoreContents& newer) {
  for (const auto& [labels, series] : newer) {
    ModelSeries& kept = contents[labels];
    for (const auto& [time, sample] : series.samples) kept.samples[time] = sample;
    kept.exemplars.insert(series.exemplars.begin(), series.exemplars.end());
  }
}

void ModelStore::Delete(const DeletePredicate& deletion) {
  for (auto& [labels, series] : contents) {
    if (deletion.AppliesTo(labels.view())) EraseTimes(series, deletion.range, /*inside=*/true);
  }
  std::erase_if(contents, [](const auto& entry) { return entry.second == ModelSeries(); });
}

TimeRange ModelStore::SampleRange() const {
  TimeRange range = TimeRange::Empty();
  for (const auto& [labels, series] : contents) {
    if (series.samples.empty()) continue;
    range.Extend({series.samples.begin()->first, series.samples.rbegin()->first});
  }
  return range;
}

absl::StatusOr<std::unique_ptr<SeriesSet>> ModelStore::Select(std::span<const Matcher> selector,
                                                              TimeRange range,
                                                              const ReadContext& context) const {
  MR_TRY(context.Check());
  ModelRows rows;
  for (const auto& [labels, series] : contents) {
    if (!Matches(selector, labels.view())) continue;
    EraseTimes(rows.emplace_back(labels, series).second, range, /*inside=*/false);
  }
  return std::make_unique<ModelList>(std::move(rows), max_batch_samples);
}

absl::StatusOr<std::vector<MetricMetadata>> ModelStore::ReadMetadata(
    const ReadContext& /*context*/) const {
  return std::vector<MetricMetadata>(metadata.begin(), metadata.end());
}

absl::StatusOr<StoreContents> ReadContents(const SeriesSet& list) {
  StoreContents contents;
  const std::unique_ptr<SeriesIterator> iter = list.NewIterator();
  Labels previous;
  for (size_t i = 0; i < list.size(); ++i) {
    MR_TRY(iter->Seek(i));
    const LabelsView view = iter->labels();
    absl::StatusOr<ModelSeries> series = ReadModelSeries(*iter);
    if (!series.ok()) return Annotate(series.status(), FormatLabels(view));
    const Labels labels(view);
    if (i > 0 && labels <= previous) {
      return absl::InternalError(Cat(FormatLabels(view), " is out of order"));
    }
    if (*series != ModelSeries()) contents.emplace(labels, *std::move(series));
    previous = labels;
  }
  return contents;
}

absl::StatusOr<StoreContents> ReadContents(const Queryable& source,
                                           std::span<const Matcher> selector, TimeRange range) {
  MR_ASSIGN(const std::unique_ptr<SeriesSet> list, source.Select(selector, range, {}));
  return ReadContents(*list);
}

StoreContents WithDerivedHints(StoreContents contents) {
  for (auto& [labels, series] : contents) {
    std::optional<Histogram> previous;
    for (auto& [time, sample] : series.samples) {
      std::optional<Histogram> stored = sample.histogram;
      if (stored && stored->reset_hint != ResetHint::kGauge) {
        const bool continues = previous && Continues(*previous, *stored);
        sample.histogram->reset_hint = continues ? ResetHint::kNoReset : ResetHint::kUnknown;
      }
      previous = std::move(stored);
    }
  }
  return contents;
}

StoreContents RandomContents(std::mt19937_64& random, size_t series, TimeRange range) {
  StoreContents contents;
  for (size_t i = 0; i < series; ++i) {
    const uint64_t id = random() % (2 * series);
    const std::string text =
        Cat("m", id % 3, "{id=\"", id / 3, "\"", id % 2 == 0 ? ", job=\"api\"}" : "}");
    contents[LabelsOf(text)] = RandomModelSeries(random, range);
  }
  return contents;
}

void PrintTo(const ModelSample& sample, std::ostream* out) {
  if (sample.histogram) {
    PrintTo(*sample.histogram, out);
  } else {
    PrintFloat(sample.value, out);
  }
  if (sample.start_time != kNoStartTime) *out << " since " << sample.start_time;
}

void PrintTo(const ModelSeries& series, std::ostream* out) {
  for (const auto& [time, sample] : series.samples)
    PrintTo(sample, &(*out << "\n" << time << ": "));
  for (const Exemplar& exemplar : series.exemplars) PrintTo(exemplar, &(*out << "\nexemplar "));
  *out << '\n';
}

}  // namespace millrace::storage
