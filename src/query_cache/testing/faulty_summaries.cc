#include "query_cache/testing/faulty_summaries.h"

namespace millrace::query_cache {
namespace {

class FaultyIterator final : public storage::SeriesIterator {
 public:
  FaultyIterator(std::unique_ptr<SeriesIterator> sound, const FoldFault& fault)
      : sound_(std::move(sound)), fault_(fault) {}

  absl::Status Seek(size_t index) override { return sound_->Seek(index); }
  LabelsView labels() const override { return sound_->labels(); }
  absl::StatusOr<storage::SampleBatchView> Next() override { return sound_->Next(); }
  void Focus(TimeRange range) override { sound_->Focus(range); }
  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return sound_->ReadExemplars(out);
  }

  absl::StatusOr<TimeRange> Fold(const storage::Folding& folding, TimeRange range,
                                 storage::FoldSink sink) override {
    const auto falsify = [&](storage::SampleBatchView shown, std::span<const uint64_t> hidden) {
      std::vector<FloatBits> values(shown.values.begin(), shown.values.end());
      std::vector<uint64_t> counts(hidden.begin(), hidden.end());
      fault_(values, counts);
      shown.values = values;
      return sink(shown, counts);
    };
    return sound_->Fold(folding, range, falsify);
  }

 private:
  const std::unique_ptr<SeriesIterator> sound_;
  const FoldFault& fault_;
};

struct FaultySet final : storage::SeriesSet {
  FaultySet(std::unique_ptr<SeriesSet> sound_set, const FoldFault& planted)
      : sound(std::move(sound_set)), fault(planted) {}

  size_t size() const override { return sound->size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<FaultyIterator>(sound->NewIterator(), fault);
  }
  bool MayHaveSummaries() const override { return sound->MayHaveSummaries(); }

  const std::unique_ptr<SeriesSet> sound;
  const FoldFault& fault;
};

struct FaultySource final : storage::Queryable {
  FaultySource(const Queryable& source, const FoldFault& planted) : sound(source), fault(planted) {}

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override {
    MR_ASSIGN(auto set, sound.Select(selector, range, context));
    return std::make_unique<FaultySet>(std::move(set), fault);
  }
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override {
    return sound.ReadMetadata(context);
  }

  const Queryable& sound;
  const FoldFault& fault;
};

}  // namespace

std::unique_ptr<storage::Queryable> WithFaultySummaries(const storage::Queryable& source,
                                                        const FoldFault& fault) {
  return std::make_unique<FaultySource>(source, fault);
}

}  // namespace millrace::query_cache
