#include "storage/derived_hints.h"

namespace millrace {
namespace {

ResetHint DerivedHint(const Histogram* previous, const Histogram& next) {
  if (next.reset_hint == ResetHint::kGauge) return ResetHint::kGauge;
  return previous != nullptr && Continues(*previous, next) ? ResetHint::kNoReset
                                                           : ResetHint::kUnknown;
}

class HintCursor final : public SeriesCursor {
 public:
  explicit HintCursor(std::unique_ptr<SeriesCursor> stored) : stored_(std::move(stored)) {}

  absl::Status Seek(size_t index) override {
    follows_histogram_ = false;
    return stored_->Seek(index);
  }

  LabelsView labels() const override { return stored_->labels(); }

  absl::StatusOr<SampleBatchView> Next() override {
    absl::StatusOr<SampleBatchView> batch = stored_->Next();
    if (batch.ok()) {
      if (!batch->histograms.empty()) batch->histograms = Derive(batch->histograms);
      follows_histogram_ = !batch->histograms.empty();
    }
    return batch;
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return stored_->ReadExemplars(out);
  }

 private:
  std::span<const Histogram> Derive(std::span<const Histogram> stored) {
    // Never shrinks, so that the histograms' own vectors are reused.
    if (derived_.size() < stored.size()) derived_.resize(stored.size());
    const Histogram* previous = follows_histogram_ ? &last_ : nullptr;
    for (size_t i = 0; i < stored.size(); ++i) {
      derived_[i] = stored[i];
      derived_[i].reset_hint = DerivedHint(previous, stored[i]);
      previous = &stored[i];
    }
    last_ = stored.back();
    return std::span(derived_).first(stored.size());
  }

  const std::unique_ptr<SeriesCursor> stored_;
  std::vector<Histogram> derived_;
  Histogram last_;
  bool follows_histogram_ = false;
};

class HintList final : public SeriesList {
 public:
  explicit HintList(std::unique_ptr<SeriesList> stored) : stored_(std::move(stored)) {}

  size_t size() const override { return stored_->size(); }
  std::unique_ptr<SeriesCursor> NewCursor() const override {
    return std::make_unique<HintCursor>(stored_->NewCursor());
  }

 private:
  const std::unique_ptr<SeriesList> stored_;
};

}  // namespace

std::unique_ptr<SeriesList> DeriveHints(std::unique_ptr<SeriesList> list) {
  return std::make_unique<HintList>(std::move(list));
}

}  // namespace millrace
