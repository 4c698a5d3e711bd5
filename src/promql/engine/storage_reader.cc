#include "promql/engine/storage_reader.h"

#include <algorithm>
#include <cstring>

#include "promql/engine/column_kernels.h"

namespace millrace::promql {
namespace {

// A part of a series takes about this much, or twice what its windows keep of the part before.
constexpr size_t kPartBytes = 2 << 20;

storage::Folding EdgesOf(WindowGrid windows, storage::FoldKind kind) {
  const StepGrid& ends = windows.ends;
  return {kind, ends.start, ends.last(), ends.last() > ends.start ? ends.step_ms : 0,
          windows.width_ms};
}

std::optional<storage::Folding> FoldingFor(WindowGrid windows, storage::FoldKind kind) {
  const StepGrid& ends = windows.ends;
  const storage::Folding folding = EdgesOf(windows, kind);
  const int64_t in_all_windows = windows.width_ms - (ends.last() - ends.start);
  const bool has_long_pieces =
      std::max(folding.step_ms, in_all_windows) >= storage::kShortestFoldMs;
  const bool has_long_gaps = folding.step_ms - windows.width_ms >= storage::kShortestFoldMs;
  if (has_long_gaps || (has_long_pieces && kind != storage::FoldKind::kNone)) return folding;
  return std::nullopt;
}

// Whether most samples are in none of the windows.
bool AreFarApart(const WindowGrid& windows) { return windows.ends.step_ms / 4 > windows.width_ms; }

}  // namespace

StorageReader::StorageReader(const storage::SeriesSet& series, WindowGrid windows,
                             SelectOptions options, WorkerContext& worker)
    : iter_(series.NewIterator()),
      windows_(windows),
      options_(options),
      folding_(options.fold && worker.evaluation().options().uses_summaries &&
                       series.MayHaveSummaries()
                   ? FoldingFor(windows, *options.fold)
                   : std::nullopt),
      worker_(worker),
      memory_(worker.evaluation().NewReservation()) {
  if (!folding_ && !options.reads_start_times && !AreFarApart(windows))
    plain_ = dynamic_cast<storage::PlainFloatIterator*>(iter_.get());
}

absl::Status StorageReader::Read(size_t index, SeriesSamples& out) {
  MR_TRY(iter_->Seek(index));
  out.labels = iter_->labels();
  if (plain_ != nullptr) {
    storage::PlainFloats floats;
    MR_ASSIGN(const bool is_plain, plain_->ReadPlainFloats(floats));
    if (is_plain) return TakePlain(floats, out);
  }
  out.Clear();
  cursor_.Reset(*iter_);
  is_in_range_ = !folding_;
  range_end_ = folding_ ? windows_.span().min - 1 : kMaxTime;
  hidden_ = 0;
  histogram_bytes_ = 0;
  previous_.reset();
  resets_ = {};
  return ReadPart(out);
}

absl::Status StorageReader::TakePlain(storage::PlainFloats floats, SeriesSamples& out) {
  unreported_samples_ += floats.times.size();
  histogram_bytes_ = 0;
  floats.Narrow(windows_.span());
  // A buffer that is cleared keeps its bytes, and many series in a row are zero.
  const bool has_values = floats.is_constant && out.is_constant &&
                          out.values.size() >= floats.times.size() &&
                          ToBits(out.values[0]) == floats.values[0];
  out.Clear();
  if (floats.times.empty()) return absl::OkStatus();
  if (floats.is_constant && floats.values[0] == kStaleMarker && !options_.keeps_stale_markers)
    return absl::OkStatus();
  const storage::SampleBatchView batch = {floats.times, floats.values};
  if (floats.is_constant) {
    out.values.resize(batch.size());
    if (!has_values) FillColumn(out.values, FromBits(floats.values[0]));
    out.is_constant = floats.values[0] != kStaleMarker;
  }
  if (floats.is_constant || AppendValues(batch, out)) {
    out.times = floats.times;
    out.times_id = floats.shares_times ? floats.times.data() : nullptr;
  } else {
    Append(batch, out);
    out.times = out.own_times;
  }
  return Account(batch, out);
}

absl::Status StorageReader::ReadMore(Timestamp used_until, SeriesSamples& out) {
  out.DropUpTo(used_until);
  histogram_bytes_ = 0;
  for (const HistogramPtr& histogram : out.histograms)
    histogram_bytes_ += histogram == nullptr ? 0 : sizeof(HistogramPtr) + MemoryBytes(*histogram);
  return ReadPart(out);
}

absl::Status StorageReader::ReadPart(SeriesSamples& out) {
  const auto bytes = [&] { return out.own_times.size() * kBytesPerSample + histogram_bytes_; };
  const size_t limit = options_.fold ? std::max(kPartBytes, 2 * bytes()) : SIZE_MAX;
  const size_t kept = out.own_times.size();
  out.more = nullptr;
  out.read_until = kMaxTime;
  while (out.more == nullptr) {
    if (!is_in_range_) {
      MR_ASSIGN(is_in_range_, FoldToNextRange(out));
      if (!is_in_range_) break;
    }
    MR_ASSIGN(const storage::SampleBatchView batch, cursor_.Next());
    is_in_range_ = !batch.empty();
    if (batch.empty()) continue;
    unreported_samples_ += batch.size();
    AppendInWindows(batch, out);
    MR_TRY(Account(batch, out));
    if (bytes() >= limit) {
      out.more = this;
      out.read_until = batch.times.back();
    }
  }
  out.times = out.own_times;
  out.switches = iter_->replica_switches();
  out.shifts = iter_->counter_shifts();
  if (!out.start_times.empty()) out.start_times.resize(out.own_times.size(), kNoStartTime);
  if (!out.histograms.empty()) out.histograms.resize(out.own_times.size());
  if (!out.hidden.empty()) out.hidden.resize(out.own_times.size(), hidden_);
  if (options_.counts_resets) resets_.Reveal(out, kept);
  return absl::OkStatus();
}

absl::StatusOr<bool> StorageReader::FoldToNextRange(SeriesSamples& out) {
  if (range_end_ >= windows_.span().max) return false;
  const auto sink = [&](const storage::SampleBatchView& shown, std::span<const uint64_t> hidden) {
    return AppendFolded(shown, hidden, out);
  };
  MR_ASSIGN(const TimeRange left,
            iter_->Fold(*folding_, {range_end_ + 1, windows_.span().max}, sink));
  if (left.empty()) return false;
  // Without a focus, the first sample's reset hint can be derived from the one before the range.
  if (left != windows_.span()) cursor_.Focus(left);
  range_end_ = left.max;
  return true;
}

absl::Status StorageReader::AppendFolded(const storage::SampleBatchView& shown,
                                         std::span<const uint64_t> hidden, SeriesSamples& out) {
  const uint64_t hidden_before = hidden_;
  out.hidden.resize(out.own_times.size(), hidden_);
  uint64_t* next = out.hidden.Room(shown.size());
  const bool has_floats = shown.histograms.empty();
  for (size_t i = 0; i < shown.size(); ++i) {
    *next = hidden_ += hidden[i];
    const FloatBits value = has_floats ? shown.values[i] : shown.histograms[i].sum;
    next += value != kStaleMarker || options_.keeps_stale_markers ? 1 : 0;
  }
  out.hidden.SetEnd(next);
  Append(shown, out);
  unreported_summarized_ += shown.size() + (hidden_ - hidden_before);
  return Account(shown, out);
}

// If the windows are far apart, the samples between them are not copied.
void StorageReader::AppendInWindows(const storage::SampleBatchView& batch, SeriesSamples& out) {
  const StepGrid& ends = windows_.ends;
  if (!AreFarApart(windows_)) return Append(batch.Within(windows_.span()), out);
  const int64_t ahead = std::max<int64_t>(batch.times.front() - ends.start, 0);
  for (size_t step = ahead / ends.step_ms;
       step < ends.count && ends.at(step) - windows_.width_ms < batch.times.back(); ++step) {
    Append(batch.Within({ends.at(step) - windows_.width_ms + 1, ends.at(step)}), out);
  }
}

bool StorageReader::AppendValues(const storage::SampleBatchView& floats, SeriesSamples& out) const {
  const size_t first = out.values.size();
  std::memcpy(out.values.Extend(floats.size()), floats.values.data(), floats.values.size_bytes());
  if (options_.keeps_stale_markers || NextAbsent(out.values, first) == out.values.size())
    return true;
  out.values.resize(first);
  return false;
}

void StorageReader::Append(const storage::SampleBatchView& batch, SeriesSamples& out) {
  if (batch.empty()) return;
  const bool has_start_times = options_.reads_start_times && !batch.start_times.empty();
  if (batch.histograms.empty() && !has_start_times && AppendValues(batch, out))
    return out.own_times.append(batch.times);
  for (size_t i = 0; i < batch.size(); ++i) {
    const bool is_float = batch.histograms.empty();
    const bool is_stale = (is_float ? batch.values[i] : batch.histograms[i].sum) == kStaleMarker;
    if (is_stale && !options_.keeps_stale_markers) continue;
    if (has_start_times) {
      out.start_times.resize(out.own_times.size(), kNoStartTime);
      out.start_times.push_back(batch.start_times[i]);
    }
    if (!is_float && !is_stale) {
      out.histograms.resize(out.own_times.size());
      out.histograms.push_back(Share(Convert(batch.times[i], batch.histograms[i])));
      histogram_bytes_ += sizeof(HistogramPtr) + MemoryBytes(*out.histograms.back());
    }
    out.own_times.push_back(batch.times[i]);
    out.values.push_back(is_float ? FromBits(batch.values[i]) : kAbsent);
  }
}

FloatHistogram StorageReader::Convert(Timestamp time, const Histogram& stored) {
  FloatHistogram full = ToFloatHistogram(stored);
  if (!options_.skips_buckets) return full;
  FloatHistogram totals = {
      .reset_hint = full.reset_hint, .schema = full.schema, .count = full.count, .sum = full.sum};
  // A read may leave out what lies between windows, so the sample before may be long past.
  const storage::Folding edges = EdgesOf(windows_, storage::FoldKind::kNone);
  if (edges.step_ms > edges.width_ms) {
    const Timestamp before = std::exchange(previous_time_, time);
    if (before <= edges.EndFrom(time) - edges.width_ms) previous_.reset();
  }
  if (full.reset_hint == ResetHint::kUnknown && previous_) {
    totals.reset_hint =
        IsHistogramReset(*previous_, full) ? ResetHint::kReset : ResetHint::kNoReset;
  }
  previous_ = std::move(full);
  return totals;
}

absl::Status StorageReader::Account(const storage::SampleBatchView& batch,
                                    const SeriesSamples& out) {
  constexpr size_t kWorkOfHistogram = 128;
  constexpr size_t kSamplesPerReport = 1 << 16;
  if (unreported_samples_ >= kSamplesPerReport) ReportRead();
  MR_TRY(worker_.Progress(batch.size() + kWorkOfHistogram * batch.histograms.size()));
  return memory_.GrowTo(out.values.size() * kBytesPerSample + histogram_bytes_);
}

void StorageReader::ReportRead() {
  if (QueryProgress* const progress = worker_.evaluation().options().progress) {
    progress->AddSamples(unreported_samples_);
    progress->AddSummarized(unreported_summarized_);
  }
  unreported_samples_ = unreported_summarized_ = 0;
}

}  // namespace millrace::promql
