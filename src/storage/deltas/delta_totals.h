#pragma once

// Deltas are stored as they were sent, in series that have kDeltaLabel. A resent or a late delta is
// then an ordinary sample, and stores that got the same deltas hold the same data. Totals are
// derived on reading: see running_total.h.

#include <atomic>
#include <memory>

#include "storage/deltas/running_total.h"
#include "storage/read.h"

namespace millrace::storage {

// What the reads of a DeltaTotals have met, for the result cache.
struct DeltaReport {
  std::atomic<bool> has_totals = false;
  // Some samples depend on more than TotalsChangedBy() says, or on the range that was read.
  std::atomic<bool> depends_on_range = false;
};

// Shows each series of deltas as its totals, without kDeltaLabel. A selection that has none is the
// source's own set. So is one whose selector names kDeltaLabel, which then sees the deltas.
// Costs next to nothing to make. `source` and any `report` must outlive it and its sets.
class DeltaTotals final : public Queryable {
 public:
  explicit DeltaTotals(const Queryable& source, DeltaReport* report = nullptr);

  absl::StatusOr<std::unique_ptr<SeriesSet>> Select(std::span<const Matcher> selector,
                                                    TimeRange range,
                                                    const ReadContext& context) const override;
  absl::StatusOr<std::unique_ptr<SeriesSet>> SelectFirst(std::span<const Matcher> selector,
                                                         TimeRange range, const SeriesLimit& limit,
                                                         const ReadContext& context) const override;
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const ReadContext& context) const override;
  absl::StatusOr<std::vector<std::string>> LookUpLabels(const LabelLookup& lookup,
                                                        const ReadContext& context) const override;
  std::shared_ptr<const Queryable> Pin() const override;
  const Queryable& AsCounters() const override { return counters_ != nullptr ? *counters_ : *this; }

 private:
  struct AsCountersTag {};
  DeltaTotals(const Queryable& source, DeltaReport* report, AsCountersTag);

  // What gives the series that are not deltas.
  const Queryable& others() const { return is_counters_ ? source_.AsCounters() : source_; }
  absl::StatusOr<bool> MayHaveTotals(const SeriesSet& selected, std::span<const Matcher> selector,
                                     TimeRange range, const ReadContext& context) const;
  absl::StatusOr<std::unique_ptr<SeriesSet>> SelectWithTotals(std::span<const Matcher> selector,
                                                              TimeRange range,
                                                              const ReadContext& context) const;

  const Queryable& source_;
  DeltaReport* const report_;
  const bool is_counters_;
  const std::unique_ptr<const DeltaTotals> counters_;
};

// Whether a series of deltas in `stored` may match `selector` and have a sample in `range`.
absl::StatusOr<bool> MayHaveDeltas(const Queryable& stored, std::span<const Matcher> selector,
                                   TimeRange range, const ReadContext& context);

}  // namespace millrace::storage
