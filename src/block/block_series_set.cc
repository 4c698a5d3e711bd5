#include <algorithm>

#include "block/chunk_cursor.h"
#include "block/chunk_decoder.h"
#include "block/prefetch.h"
#include "block/selection.h"
#include "block/summary/summary_reader.h"
#include "storage/first_series.h"
#include "storage/stored_floats.h"

namespace millrace::block {
namespace {

constexpr size_t kCallsPerCheck = 256;
// A read of a longer range has many blocks, and seldom comes back to a page of dense series.
constexpr int64_t kLongReadMs = 14 * kDayMs;

// Whether summaries leave samples to read at each step. See summary/summary.h for what they serve.
bool HasEdgesThroughout(const storage::Folding& folding) {
  if (folding.step_ms == 0) return false;
  if (folding.first_end % kHourMs != 0 || folding.step_ms % kHourMs != 0) return true;
  const int64_t rest_ms = folding.width_ms % kHourMs;
  return folding.kind == storage::FoldKind::kNone ||
         (folding.kind != storage::FoldKind::kLast && rest_ms > kMinuteMs &&
          rest_ms != 5 * kMinuteMs);
}

// A selection's place in its read's group, for as long as this lives.
struct GroupMembership {
  GroupMembership(std::shared_ptr<PrefetchGroup> joined, const PrefetchGroup::Member& as)
      : group(std::move(joined)), member(as) {
    group->Join(member);
  }
  GroupMembership(const GroupMembership&) = delete;
  GroupMembership& operator=(const GroupMembership&) = delete;
  ~GroupMembership() { group->Leave(member); }

  const std::shared_ptr<PrefetchGroup> group;
  const PrefetchGroup::Member member;
};

class BlockIterator final : public storage::StoredFloatsIterator, private PageFetcher {
 public:
  // `membership` is null unless the block is remote.
  BlockIterator(const BlockReader& block, std::span<const uint32_t> series, TimeRange range,
                const storage::ReadContext& context, const GroupMembership* membership = nullptr)
      : membership_(membership),
        fetching_(membership == nullptr ? std::nullopt : std::optional(block.With(*this))),
        block_(fetching_ ? *fetching_ : block),
        numbers_(series),
        range_(range),
        is_long_(SaturatingAdd(range.min, kLongReadMs) < range.max),
        context_(context),
        reservation_(context.memory),
        samples_(block_),
        exemplars_(block_),
        decoder_(block_, context.cache_samples) {}

  absl::Status Seek(size_t index) override {
    MR_DCHECK(index < numbers_.size());
    MR_TRY(CheckPeriodically());
    const uint32_t number = numbers_[index];
    if (!page_.entry.Holds(number)) {
      MR_TRY(HoldSeries(block_, number, page_));
      MR_TRY(ReserveHeldPages());
    }
    const size_t at = number - page_.entry.begin;
    series_ = &page_.page->series[at];
    has_summaries_ = page_.page->summaries[kHours].Has(at) || page_.page->summaries[kDays].Has(at);
    index_ = index;
    is_folding_ = is_focused_ = is_at_exemplars_ = false;
    caches_samples_ = context_.cache_samples && !(is_long_ && has_summaries_);
    decoder_.set_keep_timelines(caches_samples_);
    focus_ = range_;
    StartChunks(samples_, series_->samples_begin, series_->exemplars_begin);
    times_left_ = series_->range;
    const size_t label_bytes = resolver_.memory_bytes();
    MR_TRY(resolver_.Resolve(block_, page_.page->labels_of(at)));
    return resolver_.memory_bytes() > label_bytes ? ReserveHeldPages() : absl::OkStatus();
  }

  LabelsView labels() const override { return resolver_.labels(); }

  absl::StatusOr<storage::SampleBatchView> Next() override {
    while (!samples_.at_end() && times_left_.min <= focus_.max) {
      ChunkView chunk;
      MR_TRY(TakeChunk(samples_, focus_.min, chunk));
      if (chunk.body.empty()) continue;
      auto batch = decoder_.DecodeSamples(chunk, range_);
      if (!batch.ok()) return batch;
      if (batch->empty()) continue;
      const Timestamp last = batch->times.back();
      if (!times_left_.Covers({batch->times.front(), last})) return TimesOutOfOrder();
      times_left_ = last == kMaxTime ? TimeRange::Empty() : TimeRange{last + 1, times_left_.max};
      return batch;
    }
    return storage::SampleBatchView();
  }

  storage::StoredFloats LastStoredFloats() override { return decoder_.last_floats(); }

  void Focus(TimeRange range) override {
    focus_ = range.Intersect(range_);
    is_focused_ = true;
    samples_.SkipPagesBefore(focus_.min);
  }

  absl::StatusOr<TimeRange> Fold(const storage::Folding& folding, TimeRange range,
                                 storage::FoldSink sink) override {
    if (!has_summaries_) return range;
    range = range.Intersect(range_).Intersect(series_->range);
    if (range.empty()) return range;
    if (!std::exchange(is_folding_, true)) StartSummaries();
    if (membership_ != nullptr) has_edges_throughout_ = HasEdgesThroughout(folding);
    MR_ASSIGN(const TimeRange left, summaries_->Fold(folding, range, sink));
    MR_TRY(ReserveHeldPages());
    return left;
  }

  absl::Status ReadRuns(std::vector<storage::SampleRun>& out) override {
    if (!has_summaries_) return SeriesIterator::ReadRuns(out);
    StartSummaries();
    MR_TRY(summaries_->ReadRuns(range_, out));
    if (is_long_) summaries_.reset();
    return absl::OkStatus();
  }

  void EndSamples() override {
    if (!is_long_) return;
    summaries_.reset();
    if (has_summaries_) decoder_.Release();
  }

  // A chunk's tag gives its types. Only a chunk that may be partly outside the range is decoded.
  absl::StatusOr<storage::SampleTypes> ReadSampleTypes() override {
    storage::SampleTypes types;
    for (bool is_past_start = range_.min <= series_->range.min; !samples_.at_end();) {
      ChunkView chunk;
      MR_TRY(TakeChunk(samples_, range_.min, chunk));
      if (chunk.body.empty()) continue;
      if (std::exchange(is_past_start, true) && chunk.last_time <= range_.max) {
        const ChunkTag tag = ChunkTag::FromByte(chunk.body.front());
        types.Include({.any = true,
                       .histograms = tag.content == ChunkContent::kHistograms,
                       .start_times = tag.start_times != StartTimesForm::kNone});
      } else {
        MR_ASSIGN(const storage::SampleBatchView samples, decoder_.DecodeSamples(chunk, range_));
        types.Include(storage::TypesOf(samples));
      }
    }
    return types;
  }

  // Both ends of a series' time range are timestamps of samples, unless the series has exemplars.
  absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange range) override {
    range = range.Intersect(range_);
    const TimeRange held = series_->range;
    if (series_->exemplars_begin == series_->end)
      return range.Contains(held.min) || range.Contains(held.max);
    return series_->samples_begin < series_->exemplars_begin && range.Covers(held);
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    out.clear();
    for (StartChunks(exemplars_, series_->exemplars_begin, series_->end); !exemplars_.at_end();) {
      ChunkView chunk;
      MR_TRY(TakeChunk(exemplars_, range_.min, chunk));
      if (!chunk.body.empty()) MR_TRY(decoder_.DecodeExemplars(chunk, range_, out));
    }
    if (!out.empty() && !series_->range.Covers({out.front().time, out.back().time})) {
      return TimesOutOfOrder();
    }
    return absl::OkStatus();
  }

 private:
  absl::Status FetchPage(PageRef page, PageNeed need) override {
    const bool is_at_edge = (is_folding_ || is_focused_) && !has_edges_throughout_;
    return membership_->group->FetchFor(
        membership_->member, {page, need, index_, is_at_exemplars_, has_summaries_, is_at_edge});
  }

  absl::Status CheckPeriodically() {
    return ++calls_ % kCallsPerCheck == 0 ? context_.Check() : absl::OkStatus();
  }

  void StartSummaries() {
    if (summaries_ == nullptr) summaries_ = std::make_unique<SummaryReader>(block_, known_cuts_);
    summaries_->Start(*page_.page, series_ - page_.page->series.data(), cache_as());
  }

  absl::Status TimesOutOfOrder() const {
    return block_.Damaged("a chunk's times are out of order in the page", samples_.page_offset());
  }

  // Charges the pages that this iterator holds to the query. A read over years has an iterator in
  // each of hundreds of blocks, and their pages stay in memory even after the cache evicts them.
  absl::Status ReserveHeldPages() {
    const size_t data_bytes = samples_.memory_bytes() + exemplars_.memory_bytes();
    return reservation_.GrowTo(page_.page->memory_bytes() + resolver_.memory_bytes() + data_bytes +
                               decoder_.memory_bytes() +
                               (summaries_ == nullptr ? 0 : summaries_->memory_bytes()));
  }

  CacheAs cache_as() const { return caches_samples_ ? CacheAs::kSamples : CacheAs::kNothing; }

  void StartChunks(ChunkCursor& chunks, uint64_t begin, uint64_t end) const {
    chunks.Start(page_.page->data, begin, end, series_->range, cache_as());
    chunks.SkipPagesBefore(range_.min);
  }

  // Advances by a chunk, and leaves `chunk` empty if that ends before `from`.
  absl::Status TakeChunk(ChunkCursor& chunks, Timestamp from, ChunkView& chunk) {
    MR_TRY(CheckPeriodically());
    const uint64_t page = chunks.page_offset();
    is_at_exemplars_ = &chunks == &exemplars_;
    MR_TRY(chunks.Take({from, range_.max}, chunk));
    return chunks.page_offset() == page ? absl::OkStatus() : ReserveHeldPages();
  }

  const GroupMembership* const membership_;
  const std::optional<BlockReader> fetching_;
  const BlockReader& block_;
  const std::span<const uint32_t> numbers_;
  const TimeRange range_;
  const bool is_long_;
  const storage::ReadContext context_;
  MemoryReservation reservation_;
  size_t calls_ = 0;

  HeldPage<SeriesPage> page_;
  size_t index_ = 0;
  const SeriesPage::Series* series_ = nullptr;
  ChunkCursor samples_;
  ChunkCursor exemplars_;
  TimeRange times_left_;  // Where the series' next samples may lie.
  TimeRange focus_;
  bool has_summaries_ = false;
  bool is_folding_ = false;
  bool is_focused_ = false;
  bool is_at_exemplars_ = false;
  bool has_edges_throughout_ = false;
  bool caches_samples_ = true;
  LabelResolver resolver_;
  ChunkDecoder decoder_;
  KnownCuts known_cuts_;
  std::unique_ptr<SummaryReader> summaries_;
};

class BlockSeriesSet final : public storage::SeriesSet {
 public:
  BlockSeriesSet(BlockReader block, std::vector<uint32_t> series, MemoryReservation reservation,
                 TimeRange range, const storage::ReadContext& context)
      : block_(std::move(block)),
        series_(std::move(series)),
        reservation_(std::move(reservation)),
        range_(range),
        context_(context) {}

  size_t size() const override { return series_.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<BlockIterator>(block_, series_, range_, context_, membership_.get());
  }
  bool MayHaveLabel(std::string_view name) const override {
    return std::ranges::binary_search(block_.directory().names, name, {}, &LabelName::name);
  }
  bool MayHaveSummaries() const override { return block_.directory().summary_bytes != 0; }

  // Before any iterator is made. If the set was selected only in part, `limit` must join nothing.
  absl::Status KeepFirst(const storage::SeriesLimit& limit) {
    if (limit.replica_labels.empty()) {
      if (series_.size() <= limit.count) return absl::OkStatus();
      series_.resize(limit.count);
    } else {
      if (!storage::IsWorthLimiting(limit, series_.size())) return absl::OkStatus();
      MR_ASSIGN(std::vector<uint32_t> first, storage::FindFirstSeries(*this, limit, context_));
      for (uint32_t& one : first) one = series_[one];
      series_ = std::move(first);
    }
    series_.shrink_to_fit();
    reservation_.Release();
    return reservation_.Grow(series_.size() * sizeof(uint32_t));
  }

  // After KeepFirst(), and before any iterator is made.
  absl::Status JoinIfRemote(const std::shared_ptr<PrefetchGroup>& group) {
    if (series_.empty() || block_.remote() == nullptr || block_.remote()->is_local())
      return absl::OkStatus();
    membership_ = std::make_unique<GroupMembership>(
        group != nullptr ? group : std::make_shared<PrefetchGroup>(),
        PrefetchGroup::Member{block_, series_, range_});
    return FetchIndexOf(block_, series_);
  }

 private:
  const BlockReader block_;
  std::vector<uint32_t> series_;
  MemoryReservation reservation_;
  const TimeRange range_;
  const storage::ReadContext context_;
  std::unique_ptr<GroupMembership> membership_;
};

}  // namespace

std::unique_ptr<storage::SeriesIterator> NewBlockIterator(const BlockReader& block,
                                                          std::span<const uint32_t> series,
                                                          TimeRange range,
                                                          const storage::ReadContext& context) {
  return std::make_unique<BlockIterator>(block, series, range, context);
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> QueryableBlock::Select(
    std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context) const {
  return SelectFirst(selector, range, {}, context);
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> QueryableBlock::SelectFirst(
    std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
    const storage::ReadContext& context) const {
  return SelectInGroup(selector, range, limit, context, nullptr);
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> QueryableBlock::SelectInGroup(
    std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
    const storage::ReadContext& context, const std::shared_ptr<PrefetchGroup>& group) const {
  MR_TRY(context.Check());
  MR_ASSIGN(BlockReader block, NewReader(context));
  if (!context.cache_samples) block.CacheIndexAsSamples();
  // Without replicas, the stored order is the order that the limit means.
  const bool has_replicas = std::ranges::any_of(limit.replica_labels, [&](const std::string& name) {
    return std::ranges::binary_search(block.directory().names, name, {}, &LabelName::name);
  });
  MemoryReservation reservation(context.memory);
  MR_ASSIGN(std::vector<uint32_t> series, SelectSeries(block, selector, range, context, reservation,
                                                       has_replicas ? SIZE_MAX : limit.count));
  auto list = std::make_unique<BlockSeriesSet>(std::move(block), std::move(series),
                                               std::move(reservation), range, context);
  MR_TRY(list->KeepFirst(has_replicas ? limit : storage::SeriesLimit{limit.count}));
  MR_TRY(list->JoinIfRemote(group));
  return list;
}

}  // namespace millrace::block
