#include "head/head.h"
#include "head/read_caches.h"
#include "head/series_reader.h"
#include "index/search.h"
#include "storage/first_series.h"

namespace millrace::head {
namespace {

// The most that the cache of selections may hold. Those of times and of resume points each get half
// as much.
size_t MaxCachedBytes(const Head& head) {
  return std::clamp<size_t>(head.bytes() / 3, 2 << 20, 64 << 20);
}

SeriesReader::Caches CachesOf(const Head& head, const storage::ReadContext& context) {
  const size_t half = MaxCachedBytes(head) / 2;
  return {head.read_caches(), half, context.cache_samples ? half : 0};
}

class HeadIterator final : public storage::PlainFloatIterator {
 public:
  HeadIterator(const HeadSnapshot& snapshot, std::span<const SeriesId> series, TimeRange range,
               const storage::ReadContext& context)
      : head_(snapshot.head()),
        samples_(snapshot.samples()),
        series_(series),
        range_(range),
        context_(context),
        reader_(head_.store(), range, CachesOf(head_, context), context.memory),
        exemplar_reservation_(context.memory) {}

  absl::Status Seek(size_t index) override {
    // For many series at once, so that the cache misses overlap.
    constexpr size_t kPrefetchedLists = 32;
    if (index % kPrefetchedLists == 0) {
      const size_t end = std::min(index + 2 * kPrefetchedLists, series_.size());
      for (size_t i = index == 0 ? 0 : index + kPrefetchedLists; i < end; ++i)
        __builtin_prefetch(head_.index().label_list(series_[i]).data());
    }
    index_ = index;
    started_ = false;
    const index::SeriesIndex& series_index = head_.index();
    // The work on a series pushes what was fetched long before out of the nearest cache.
    if (index + 1 < series_.size())
      __builtin_prefetch(series_index.label_list(series_[index + 1]).data());
    labels_.clear();
    LabelView* label = labels_.Room(series_index.label_list(series_[index]).size());
    series_index.ForEachLabel(
        series_[index], [&](index::LabelId id) { *label++ = series_index.labels().view(id); });
    labels_.SetEnd(label);
    return absl::OkStatus();
  }

  LabelsView labels() const override { return labels_; }

  absl::StatusOr<storage::SampleBatchView> Next() override {
    if (!std::exchange(started_, true)) {
      if (index_ - window_start_ >= window_size_) MR_TRY(CopyWindow(/*reads_samples=*/true));
      reader_.Start(series_[index_], window_[index_ - window_start_]);
    }
    return reader_.Next();
  }

  absl::StatusOr<bool> ReadPlainFloats(storage::PlainFloats& out) override {
    if (index_ - window_start_ >= window_size_) MR_TRY(CopyWindow(/*reads_samples=*/true));
    return reader_.ReadPlain(series_[index_], window_[index_ - window_start_], out);
  }

  absl::StatusOr<storage::SampleTypes> ReadSampleTypes() override {
    if (index_ - window_start_ >= window_size_) MR_TRY(CopyWindow());
    // Checked after the state is copied, so that the answer covers every sample in the copy.
    if (!head_.store().HasOnlyPlainFloats(series_[index_]))
      return storage::SeriesIterator::ReadSampleTypes();
    MR_ASSIGN(const bool any, reader_.HasSample(series_[index_], window_[index_ - window_start_]));
    return storage::SampleTypes{.any = any};
  }

  // Uses the timestamp of the last sample to arrive if the series is on a timeline, and otherwise
  // the time range of the head.
  absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange range) override {
    if (index_ - window_start_ >= window_size_) MR_TRY(CopyWindow());
    range = range.Intersect(range_);
    const SampleStore& store = head_.store();
    const TimeCursor last = window_[index_ - window_start_].cursor;
    if (Timelines::IsTick(last)) return range.Contains(store.timelines().time(last));
    return last != kNoTime && range.Covers(samples_.range());
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return samples_.ReadExemplars(series_[index_], range_, exemplar_reservation_, out);
  }

 private:
  // Copies the states of the next several series, so that they share one lock acquisition and their
  // cache misses overlap.
  absl::Status CopyWindow(bool reads_samples = false) {
    MR_TRY(context_.Check());
    const bool is_in_turn = window_size_ == 0 || index_ == window_start_ + window_size_;
    window_start_ = index_;
    window_size_ = std::min(window_.size(), series_.size() - index_);
    samples_.CopyStates(series_.subspan(index_, window_size_), window_.data());
    for (size_t i = 0; i < window_size_; ++i) {
      if (!window_[i].has_stream()) continue;
      __builtin_prefetch(head_.store().arena() + window_[i].start_offset());
      __builtin_prefetch(head_.store().arena() + window_[i].tail_offset());
    }
    if (reads_samples && is_in_turn) reader_.Prefetch({window_.data(), window_size_});
    return absl::OkStatus();
  }

  const Head& head_;
  const SampleStore::Snapshot& samples_;
  const std::span<const SeriesId> series_;
  const TimeRange range_;
  const storage::ReadContext context_;

  size_t index_ = 0;
  bool started_ = false;
  Buffer<LabelView> labels_;
  SeriesReader reader_;
  MemoryReservation exemplar_reservation_;

  std::array<SeriesState, 64> window_;
  size_t window_start_ = 0;
  size_t window_size_ = 0;
};

class HeadSeriesSet final : public storage::SeriesSet {
 public:
  HeadSeriesSet(std::shared_ptr<const HeadSnapshot> head, Buffer<SeriesId> series,
                MemoryReservation reservation, TimeRange range, const storage::ReadContext& context)
      : head_(std::move(head)),
        series_(std::move(series)),
        reservation_(std::move(reservation)),
        range_(range),
        context_(context) {}

  size_t size() const override { return series_.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<HeadIterator>(*head_, series_, range_, context_);
  }
  bool MayHaveLabel(std::string_view name) const override {
    return head_->head().index().labels().FindName(name) != index::kNoSymbol;
  }

 private:
  const std::shared_ptr<const HeadSnapshot> head_;
  const Buffer<SeriesId> series_;
  const MemoryReservation reservation_;
  const TimeRange range_;
  const storage::ReadContext context_;
};

// The head has no order of its own, so this takes one pass over `series`.
absl::StatusOr<Buffer<SeriesId>> PickFirstSeries(const index::SeriesIndex& index,
                                                 std::span<const SeriesId> series,
                                                 const storage::SeriesLimit& limit,
                                                 const storage::ReadContext& context) {
  constexpr size_t kOffersBetweenChecks = 4096;
  const bool has_replicas = std::ranges::any_of(limit.replica_labels, [&](const std::string& name) {
    return index.labels().FindName(name) != index::kNoSymbol;
  });
  storage::FirstSeries first(has_replicas ? limit : storage::SeriesLimit{limit.count},
                             context.memory);
  std::vector<LabelView> labels;
  for (size_t i = 0; i < series.size(); ++i) {
    if (i % kOffersBetweenChecks == 0) MR_TRY(context.Check());
    index.ReadLabels(series[i], labels);
    MR_TRY(first.Offer(labels, series[i]).status());
  }
  Buffer<SeriesId> picked;
  for (const SeriesId id : first.numbers()) picked.push_back(id);
  return picked;
}

absl::StatusOr<Buffer<SeriesId>> SelectSorted(const Head& head, std::span<const Matcher> selector,
                                              TimeRange range, const storage::SeriesLimit& limit,
                                              const storage::ReadContext& context) {
  const index::SeriesIndex& index = head.index();
  const auto keep_near = [&](Buffer<SeriesId>& found) { head.store().KeepNear(range, found); };
  // A cached selection has all series, and a limit is there to avoid sorting those.
  if (limit.count == SIZE_MAX) {
    return head.read_caches().selections.Select(index, selector, keep_near, MaxCachedBytes(head),
                                                context);
  }
  MR_ASSIGN(Buffer<SeriesId> series,
            index::FindSeries(index, selector, keep_near, [&] { return context.Check(); }));
  if (storage::IsWorthLimiting(limit, series.size())) {
    MR_ASSIGN(series, PickFirstSeries(index, series, limit, context));
  }
  MemoryReservation while_sorting(context.memory);
  MR_TRY(
      while_sorting.Grow(series.capacity() * sizeof(SeriesId) + index::BytesToSort(index, series)));
  MR_TRY(index::SortByLabels(index, series, [&] { return context.Check(); }));
  return series;
}

}  // namespace

std::shared_ptr<ReadCaches> Head::NewReadCaches() { return std::make_shared<ReadCaches>(); }

size_t Head::cached_bytes() const {
  return read_caches_->selections.bytes() + read_caches_->times.bytes() +
         read_caches_->resume_points.bytes();
}

std::unique_ptr<storage::SeriesIterator> HeadSnapshot::NewIterator(
    std::span<const SeriesId> series, TimeRange range, const storage::ReadContext& context) const {
  return std::make_unique<HeadIterator>(*this, series, range, context);
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> HeadSnapshot::Select(
    std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context,
    const storage::SeriesLimit& limit) const {
  MR_ASSIGN(Buffer<SeriesId> series, SelectSorted(*head_, selector, range, limit, context));
  if (!series.empty()) MR_TRY(context.Check());
  MemoryReservation reservation(context.memory);
  MR_TRY(reservation.Grow(series.capacity() * sizeof(SeriesId)));
  return std::make_unique<HeadSeriesSet>(shared_from_this(), std::move(series),
                                         std::move(reservation), range, context);
}

}  // namespace millrace::head
