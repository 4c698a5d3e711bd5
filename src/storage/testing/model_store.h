#pragma once

// A store made of sorted maps, for tests to feed other code with and to compare it against.

#include <map>
#include <optional>
#include <ostream>
#include <set>

#include "model/testing/label_text.h"
#include "model/testing/sample_values.h"
#include "storage/merge.h"
#include "storage/read.h"

namespace millrace::storage {

struct ModelSample {
  FloatBits value = 0;  // Zero beside a histogram.
  std::optional<Histogram> histogram;
  Timestamp start_time = kNoStartTime;

  friend bool operator==(const ModelSample&, const ModelSample&) = default;
};

inline ModelSample FloatSample(double value) { return {.value = ToBits(value)}; }
inline ModelSample HistogramSample(Histogram value) { return {.histogram = std::move(value)}; }

struct ModelSeries {
  std::map<Timestamp, ModelSample> samples;
  std::set<Exemplar> exemplars;

  friend bool operator==(const ModelSeries&, const ModelSeries&) = default;
};

using StoreContents = std::map<Labels, ModelSeries>;

// Hints come back as stored; see WithDerivedHints(). A selection is a copy of what it found.
class ModelStore final : public Queryable {
 public:
  ModelStore() = default;
  explicit ModelStore(StoreContents initial) : contents(std::move(initial)) {}

  // The series with labels such as up{job="api"}, added if it is new.
  ModelSeries& operator[](std::string_view labels) { return contents[LabelsOf(labels)]; }

  // Writes all of `newer` over what is here.
  void Write(const StoreContents& newer);
  // Also removes the series that are left with nothing.
  void Delete(const DeletePredicate& deletion);
  // From the first sample to the last.
  TimeRange SampleRange() const;

  absl::StatusOr<std::unique_ptr<SeriesSet>> Select(std::span<const Matcher> selector,
                                                    TimeRange range,
                                                    const ReadContext& context) const override;
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const ReadContext& context) const override;

  StoreContents contents;
  std::set<MetricMetadata> metadata;
  size_t max_batch_samples = 100;  // The most that a iterator yields in one call.
};

// Reads samples and exemplars, and leaves out a series that has neither. Returns Internal if the
// set breaks a promise of storage/read.h, such as the order of series or of samples.
absl::StatusOr<StoreContents> ReadContents(const SeriesSet& list);
absl::StatusOr<StoreContents> ReadContents(const Queryable& source,
                                           std::span<const Matcher> selector = {},
                                           TimeRange range = {});

// What ResetHints::kDerived makes of `contents`.
StoreContents WithDerivedHints(StoreContents contents);

// Up to `series` series named from a small pool, so that two results overlap. They hold floats,
// histograms, start times and exemplars at times inside `range`, which must be under 2^63 wide.
StoreContents RandomContents(std::mt19937_64& random, size_t series, TimeRange range);

void PrintTo(const ModelSample& sample, std::ostream* out);
void PrintTo(const ModelSeries& series, std::ostream* out);

}  // namespace millrace::storage
