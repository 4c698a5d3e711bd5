#include "head/series_reader.h"

#include <algorithm>
#include <numeric>

namespace millrace::head {
namespace {

constexpr size_t kSamplesPerPiece = 4096;
constexpr size_t kHistogramsPerPiece = 128;
constexpr size_t kMaxPiecesSortedWhole = 32;
constexpr size_t kMaxSharedTimes = 1 << 20;
constexpr uint32_t kFloatRow = UINT32_MAX;

template <typename T>
std::span<const T> Reorder(const Buffer<T>& column, const Buffer<uint32_t>& rows, Buffer<T>& out) {
  if (rows.empty() || column.empty()) return column;
  out.resize(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) out[i] = column[rows[i]];
  return out;
}

}  // namespace

void TimeOrder::Sort() {
  rows.clear();
  std::vector<size_t> run_ends;
  for (size_t row = 1; row < times.size(); ++row) {
    if (times[row] <= times[row - 1]) run_ends.push_back(row);
  }
  if (run_ends.empty()) return;
  run_ends.push_back(times.size());

  rows.resize(times.size());
  std::iota(rows.begin(), rows.end(), 0);
  Buffer<uint32_t> merged;
  merged.resize(rows.size());
  const auto earlier = [this](uint32_t a, uint32_t b) { return times[a] < times[b]; };
  while (run_ends.size() > 1) {
    size_t start = 0;
    for (size_t run = 0; run < run_ends.size(); run += 2) {
      const size_t middle = run_ends[run];
      const size_t end = run_ends[std::min(run + 1, run_ends.size() - 1)];
      const uint32_t* const in = rows.data();
      std::merge(in + start, in + middle, in + middle, in + end, &merged[start], earlier);
      run_ends[run / 2] = start = end;
    }
    run_ends.resize((run_ends.size() + 1) / 2);
    rows.swap(merged);
  }

  Buffer<Timestamp> sorted;
  sorted.reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + 1 < rows.size() && times[rows[i + 1]] == times[rows[i]]) continue;
    rows[sorted.size()] = rows[i];
    sorted.push_back(times[rows[i]]);
  }
  rows.resize(sorted.size());
  times.swap(sorted);
}

SeriesReader::SeriesReader(const SampleStore& store, TimeRange range, Caches caches,
                           MemoryBudget* memory)
    : store_(store),
      range_(range),
      caches_(caches),
      memory_(memory),
      stream_(store.arena(), store.timelines()),
      runs_(store.arena()),
      reservation_(memory) {}

void SeriesReader::Prefetch(std::span<const SeriesState> series) const {
  const auto may_resume = [this](const SeriesState& one) {
    return ResumeCache::SlotOf(0, one, range_.min).has_value();
  };
  if (std::ranges::none_of(series, may_resume)) stream_.Prefetch(series);
}

void SeriesReader::StartStream(SeriesId id, const SeriesState& series) {
  stream_.Start(series);
  series_ = series;
  slot_ = ResumeCache::SlotOf(id, series, range_.min);
  resumed_ = slot_ ? caches_.shared.resume_points.Find(*slot_) : std::nullopt;
  // A reader with a newer state may have moved the point too far for this one.
  if (resumed_ && (resumed_->time >= range_.min || !stream_.Resume(*resumed_))) slot_.reset();
}

// `times` are those of the series' first piece. Decodes its start again, if that is long enough to
// be worth skipping the next time.
void SeriesReader::MoveResumePoint(std::span<const Timestamp> times) {
  constexpr size_t kFewestSkipped = 16;
  const std::optional<ResumeCache::Slot> slot = std::exchange(slot_, std::nullopt);
  if (!slot || caches_.max_resume_bytes == 0 || (are_points_full_ && !resumed_) ||
      !piece_.histograms.empty() || times.size() < series_.pending + kFewestSkipped ||
      times[kFewestSkipped - 1] >= slot->before) {
    return;
  }
  times = times.first(times.size() - series_.pending);
  TokenReader again = stream_;
  again.Start(series_);
  if (resumed_) again.Resume(*resumed_);
  again.Read(std::ranges::lower_bound(times, slot->before) - times.begin(), /*max_histograms=*/1,
             skipped_);
  again.ExpandTimes(skipped_, skipped_times_);
  if (!caches_.shared.resume_points.Store(*slot, again.Here(), caches_.max_resume_bytes))
    are_points_full_ = true;
}

void SeriesReader::Start(SeriesId id, const SeriesState& series) {
  StartStream(id, series);
  windows_ = nullptr;
  is_first_piece_ = true;
  finished_ = stream_.done();
  next_row_ = end_row_ = 0;
}

const TimeOrder& SeriesReader::OrderOfPiece(bool is_whole_series) {
  TimeOrder* order = &own_order_;
  const TimelinePart timeline = stream_.TimelineOf(piece_);
  if (is_whole_series && timeline.first != kNoTime && timeline.skipped == 0) {
    if (shared_times_ > kMaxSharedTimes) {
      shared_orders_.clear();
      shared_times_ = 0;
    }
    const uint64_t key = uint64_t{timeline.first} << 32 | piece_.size();
    const auto [entry, is_new] = shared_orders_.try_emplace(key);
    if (!is_new) return entry->second;
    order = &entry->second;
    shared_times_ += std::max<size_t>(piece_.size(), 32);
  }
  stream_.ExpandTimes(piece_, order->times);
  order->rows.clear();
  if (series_.unordered != 0) order->Sort();
  return *order;
}

// `histogram_of_row_` is in time order, and the piece's histograms in the order of arrival.
void SeriesReader::UnpackHistograms() {
  Buffer<uint32_t> place;
  place.assign(piece_.histograms.size(), kFloatRow);
  uint32_t kept = 0;
  for (uint32_t& histogram : histogram_of_row_) {
    if (histogram != kFloatRow) histogram = place[histogram] = kept++;
  }
  if (histograms_.size() < kept) histograms_.resize(kept);
  for (size_t i = 0; i < piece_.histograms.size(); ++i) {
    if (windows_ == nullptr) {
      const Histogram& histogram = runs_.Read(piece_.histograms[i]);
      if (place[i] != kFloatRow) histograms_[place[i]] = histogram;
    } else if (place[i] != kFloatRow) {
      windows_->ReadHistogram(piece_.histograms[i].row, histograms_[place[i]]);
    }
  }
}

absl::Status SeriesReader::ReserveForPiece() {
  constexpr size_t kBytesPerSample = 40;
  constexpr size_t kBytesPerHistogram = 1024;
  constexpr size_t kBytesPerSharedTime = sizeof(Timestamp) + sizeof(uint32_t);
  return reservation_.GrowTo(piece_.size() * kBytesPerSample +
                             piece_.histograms.size() * kBytesPerHistogram +
                             shared_times_ * kBytesPerSharedTime);
}

absl::StatusOr<const TimeOrder*> SeriesReader::Expand() {
  if (windows_ == nullptr) {
    const size_t pieces = series_.unordered != 0 ? kMaxPiecesSortedWhole : 1;
    stream_.Read(pieces * kSamplesPerPiece, pieces * kHistogramsPerPiece, piece_);
    finished_ = stream_.done();
    if (finished_ || series_.unordered == 0) [[likely]] {
      MR_TRY(ReserveForPiece());
      const TimeOrder& order = OrderOfPiece(std::exchange(is_first_piece_, false) && finished_);
      MoveResumePoint(order.times);
      return &order;
    }
    stream_.Start(series_);
    auto windows = std::make_unique<WindowReader>(runs_, range_, memory_);
    MR_TRY(windows->MarkPieces(stream_));
    windows_ = std::move(windows);
  }
  windows_->Read(piece_, own_order_.times);
  finished_ = windows_->done();
  MR_TRY(ReserveForPiece());
  own_order_.Sort();
  return &own_order_;
}

absl::Status SeriesReader::ReadPiece() {
  MR_ASSIGN(const TimeOrder* const expanded, Expand());
  const TimeOrder& order = *expanded;
  sorted_ = {.times = order.times,
             .values = Reorder(piece_.values, order.rows, sorted_values_),
             .start_times = Reorder(piece_.start_times, order.rows, sorted_start_times_)};
  const storage::SampleBatchView inside = sorted_.Within(range_);
  next_row_ = inside.empty() ? 0 : inside.times.data() - sorted_.times.data();
  end_row_ = next_row_ + inside.size();
  if (!sorted_.empty() && sorted_.times.back() >= range_.max) finished_ = true;

  histogram_of_row_.clear();
  if (piece_.histograms.empty()) return absl::OkStatus();
  histogram_of_row_.resize(piece_.size(), kFloatRow);
  for (uint32_t i = 0; i < piece_.histograms.size(); ++i)
    histogram_of_row_[piece_.histograms[i].row] = i;
  if (!order.rows.empty()) {
    Buffer<uint32_t> in_time_order;
    Reorder(histogram_of_row_, order.rows, in_time_order);
    histogram_of_row_.swap(in_time_order);
  }
  UnpackHistograms();
  return absl::OkStatus();
}

storage::SampleBatchView SeriesReader::TakeRun() {
  const size_t first = next_row_;
  const size_t limit = std::min(end_row_, first + kSamplesPerPiece);
  if (histogram_of_row_.empty()) {
    next_row_ = limit;
    return sorted_.Slice(first, limit - first);
  }
  const bool is_float = histogram_of_row_[first] == kFloatRow;
  while (next_row_ < limit && (histogram_of_row_[next_row_] == kFloatRow) == is_float) ++next_row_;
  storage::SampleBatchView run = sorted_.Slice(first, next_row_ - first);
  if (!is_float) {
    run.values = {};
    run.histograms = {&histograms_[histogram_of_row_[first]], run.size()};
  }
  return run;
}

absl::StatusOr<storage::SampleBatchView> SeriesReader::Next() {
  while (next_row_ == end_row_) {
    if (finished_) return storage::SampleBatchView();
    MR_TRY(ReadPiece());
  }
  return TakeRun();
}

// Null if the cache has no room, or the timeline is long.
const Timestamp* SeriesReader::SharedTimes(TimelinePart timeline, size_t count) {
  TimesCache& cache = caches_.shared.times;
  const Timestamp* times = cache.Find(timeline.first, timeline.skipped + count);
  if (times == nullptr && !are_times_full_ && timeline.skipped + count <= kSamplesPerPiece) {
    own_order_.times.resize(timeline.skipped + count);
    store_.timelines().CopyTimes(timeline.first, own_order_.times);
    times = cache.Add(timeline.first, own_order_.times, caches_.max_times_bytes);
    are_times_full_ = times == nullptr;
  }
  return times != nullptr ? times + timeline.skipped : nullptr;
}

absl::StatusOr<bool> SeriesReader::ReadPlain(SeriesId id, const SeriesState& series,
                                             storage::PlainFloats& out) {
  if (series.unordered != 0) return false;
  if (!series.has_stream() && !series.has_run() && series.pending > 0 &&
      series.pending <= kSamplesPerPiece) {
    if (const Timestamp* const shared = SharedTimes({series.start}, series.pending)) {
      series_.value = series.value;
      out = {{shared, series.pending}, {&series_.value, 1}, true, true};
      out.Narrow(range_);
      return true;
    }
  }
  StartStream(id, series);
  if (stream_.done()) return false;
  stream_.Read(kSamplesPerPiece, /*max_histograms=*/1, piece_);
  if (!stream_.done() || !piece_.histograms.empty()) return false;
  MR_TRY(ReserveForPiece());
  const TimelinePart timeline = stream_.TimelineOf(piece_);
  const Timestamp* const shared =
      timeline.first != kNoTime ? SharedTimes(timeline, piece_.size()) : nullptr;
  out = {.times = {shared != nullptr ? shared : OrderOfPiece(true).times.data(), piece_.size()},
         .values = piece_.values,
         .shares_times = shared != nullptr};
  if (slot_) MoveResumePoint(out.times);
  out.Narrow(range_);
  return true;
}

// The first sample to arrive is usually in range, so try it before reading the whole series.
absl::StatusOr<bool> SeriesReader::HasSample(SeriesId id, const SeriesState& series) {
  stream_.Start(series);
  if (stream_.done()) return false;
  stream_.Read(1, SIZE_MAX, piece_);
  stream_.ExpandTimes(piece_, own_order_.times);
  if (piece_.size() == 1 && range_.Contains(own_order_.times[0])) return true;
  Start(id, series);
  MR_ASSIGN(const storage::SampleBatchView samples, Next());
  return !samples.empty();
}

}  // namespace millrace::head
