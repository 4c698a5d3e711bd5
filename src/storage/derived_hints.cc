#include "storage/derived_hints.h"

#include "storage/plain_floats.h"

namespace millrace::storage {
namespace {

using HintRule = ResetHint (*)(const Histogram* previous, const Histogram& next);

ResetHint DerivedHint(const Histogram* previous, const Histogram& next) {
  if (next.reset_hint == ResetHint::kGauge) return ResetHint::kGauge;
  return previous != nullptr && Continues(*previous, next) ? ResetHint::kNoReset
                                                           : ResetHint::kUnknown;
}

// If the counts continue and the derived hint is still unknown, the stored hint was an explicit
// reset.
ResetHint RestoredHint(const Histogram* previous, const Histogram& next) {
  const bool was_reset =
      next.reset_hint == ResetHint::kUnknown && previous != nullptr && Continues(*previous, next);
  return was_reset ? ResetHint::kReset : next.reset_hint;
}

class HintIterator final : public PlainFloatIterator {
 public:
  HintIterator(std::unique_ptr<SeriesIterator> stored, HintRule rule)
      : stored_(std::move(stored)),
        plain_(dynamic_cast<PlainFloatIterator*>(stored_.get())),
        rule_(rule) {}

  absl::Status Seek(size_t index) override {
    follows_histogram_ = false;
    return stored_->Seek(index);
  }

  LabelsView labels() const override { return stored_->labels(); }

  absl::StatusOr<SampleBatchView> Next() override {
    absl::StatusOr<SampleBatchView> batch = stored_->Next();
    if (batch.ok() && !batch->empty()) {
      if (!batch->histograms.empty()) batch->histograms = Derive(batch->histograms);
      follows_histogram_ = !batch->histograms.empty();
    }
    return batch;
  }

  absl::StatusOr<bool> ReadPlainFloats(PlainFloats& out) override {
    if (plain_ == nullptr) return false;
    return plain_->ReadPlainFloats(out);
  }

  // The next sample's predecessor may be left out, so its hint is "unknown".
  void Focus(TimeRange range) override {
    follows_histogram_ = false;
    stored_->Focus(range);
  }
  // Folded samples come with derived hints.
  absl::StatusOr<TimeRange> Fold(const Folding& folding, TimeRange range, FoldSink sink) override {
    return stored_->Fold(folding, range, sink);
  }
  absl::Status ReadRuns(std::vector<SampleRun>& out) override { return stored_->ReadRuns(out); }

  absl::StatusOr<SampleTypes> ReadSampleTypes() override { return stored_->ReadSampleTypes(); }
  absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange range) override {
    return stored_->IsKnownToHaveSampleIn(range);
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return stored_->ReadExemplars(out);
  }
  std::span<const ReplicaSwitch> replica_switches() const override {
    return stored_->replica_switches();
  }
  std::span<const CounterShift> counter_shifts() const override {
    return stored_->counter_shifts();
  }

 private:
  std::span<const Histogram> Derive(std::span<const Histogram> stored) {
    // Never shrinks, so that the histograms' own vectors are reused.
    if (derived_.size() < stored.size()) derived_.resize(stored.size());
    const Histogram* previous = follows_histogram_ ? &last_ : nullptr;
    for (size_t i = 0; i < stored.size(); ++i) {
      derived_[i] = stored[i];
      derived_[i].reset_hint = rule_(previous, stored[i]);
      previous = &stored[i];
    }
    last_ = stored.back();
    return std::span(derived_).first(stored.size());
  }

  const std::unique_ptr<SeriesIterator> stored_;
  PlainFloatIterator* const plain_;  // The same, or null.
  const HintRule rule_;
  std::vector<Histogram> derived_;
  Histogram last_;
  bool follows_histogram_ = false;
};

class HintSeriesSet final : public SeriesSet {
 public:
  HintSeriesSet(std::unique_ptr<SeriesSet> stored, HintRule rule)
      : stored_(std::move(stored)), rule_(rule) {}

  size_t size() const override { return stored_->size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<HintIterator>(stored_->NewIterator(), rule_);
  }
  bool MayHaveLabel(std::string_view name) const override { return stored_->MayHaveLabel(name); }
  bool MayHaveSummaries() const override { return stored_->MayHaveSummaries(); }

 private:
  const std::unique_ptr<SeriesSet> stored_;
  const HintRule rule_;
};

}  // namespace

std::unique_ptr<SeriesSet> DeriveHints(std::unique_ptr<SeriesSet> list) {
  return std::make_unique<HintSeriesSet>(std::move(list), DerivedHint);
}

std::unique_ptr<SeriesSet> RestoreResets(std::unique_ptr<SeriesSet> list) {
  return std::make_unique<HintSeriesSet>(std::move(list), RestoredHint);
}

}  // namespace millrace::storage
