#include "block/summary/summary_reader.h"

#include <algorithm>

#include "block/chunk_format.h"
#include "model/compensated_sum.h"

namespace millrace::block {
namespace {

using storage::FoldKind;
using Column = SummaryColumn;

// The flags that a summary needs in order to serve.
int64_t RequiredFlags(FoldKind kind) {
  if (kind == FoldKind::kCounter) return Summary::kRises;
  if (kind == FoldKind::kConstant) return Summary::kConstant;
  if (kind == FoldKind::kMin || kind == FoldKind::kMax) return Summary::kOrdered;
  return kind == FoldKind::kSum ? Summary::kSummed : 0;
}

// Folds the summaries of one group.
class GroupFolder {
 public:
  // `edges` is null if there is a finer level to try first.
  GroupFolder(SummaryGroup& group, const storage::Folding& folding, EdgeReader* edges,
              SummaryReader::Folded& out)
      : group_(group),
        edges_(edges),
        folding_(folding),
        kind_(folding.kind),
        required_(RequiredFlags(folding.kind)),
        has_floats_(group.type() == SummaryType::kFloats),
        has_start_times_(group.Has(Column::kStartTime)),
        ends_(group[Column::kLastTime]),
        durations_(group[Column::kDuration]),
        flags_(group[Column::kFlags]),
        out_(out) {}

  // Folds from `row` on, and advances the start of `range`. Returns the range that it cannot fold,
  // or an empty one at the end of the group or of `range`.
  absl::StatusOr<TimeRange> Fold(size_t row, TimeRange& range) {
    const size_t size = group_.size();
    for (Timestamp end = kMinTime; !range.empty();) {
      if (range.min > end) end = folding_.EndFrom(range.min);
      if (end == kMaxTime) return range = TimeRange::Empty();
      range.min = std::max(range.min, end - folding_.width_ms + 1);
      while (row < size && ends_[row] < range.min) ++row;
      if (row == size || range.empty()) break;
      const TimeRange times = {FirstTime(row), ends_[row]};
      if (times.min > std::min(end, range.max)) {
        range.min = times.min;
        continue;
      }
      const Timestamp limit = std::min(end, range.max);
      if (times.max <= limit && Serves(row) && Take(row, {range.min, limit})) {
        range.min = ends_[row] + 1;
        continue;
      }
      const TimeRange divided = times.Intersect(range);
      if (edges_ == nullptr || !has_floats_ || !NeedsOnlyEnds() || !Serves(row)) return divided;
      MR_TRY(TakeFromSamples(row, divided));
      range.min = divided.max + 1;
    }
    return TimeRange::Empty();
  }

 private:
  Timestamp FirstTime(size_t row) const { return WrappingSub(ends_[row], durations_[row]); }
  bool IsStale(size_t row) const { return (flags_[row] & Summary::kStale) != 0; }
  // Whether the sample before the summary's last is its own, and inside `range`. Before `range`,
  // there may be deleted samples or those of other blocks.
  bool IsPrecededIn(size_t row, TimeRange range) {
    return !has_floats_ && durations_[row] != 0 &&
           WrappingSub(ends_[row], group_[Column::kLastStep][row]) >= range.min;
  }
  bool NeedsOnlyEnds() const {
    return kind_ != FoldKind::kMin && kind_ != FoldKind::kMax && kind_ != FoldKind::kSum;
  }
  bool Serves(size_t row) const {
    return (flags_[row] & required_) == required_ || durations_[row] == 0;
  }

  // Folds `row`, which ends inside `range`, and as many after it as can be one piece with it.
  // Leaves `row` at the last that it took. No window ends inside `range`.
  bool Take(size_t& row, TimeRange range) {
    if (kind_ == FoldKind::kLast) {
      const size_t first = std::exchange(row, LastOfPiece(row, range.max));
      Show(Column::kLast, row, ends_[row], 0, row != first || IsPrecededIn(row, range));
      return true;
    }
    const Timestamp first = FirstTime(row);
    // What lies before `range` is left out, as if a window started there.
    const Timestamp start = first < range.min ? range.min - 1 : folding_.StartFrom(first);
    if (start < ends_[row]) return TakeDivided(row, start, first >= range.min);
    const size_t last = LastOfPiece(row, std::min(range.max, start));
    ShowPiece(row, last);
    row = last;
    return true;
  }

  size_t LastOfPiece(size_t row, Timestamp limit) {
    if (IsStale(row) || (flags_[row] & required_) != required_) return row;
    // Any function of histograms may look at their reset hints.
    const bool shows_resets = kind_ == FoldKind::kCounter || !has_floats_;
    const int64_t needed = required_ | (shows_resets ? Summary::kContinues : 0);
    const int64_t* const values = kind_ == FoldKind::kConstant ? group_[Column::kLast] : nullptr;
    for (const size_t size = group_.size(); row + 1 < size && ends_[row + 1] <= limit; ++row) {
      if ((flags_[row + 1] & (needed | Summary::kStale)) != needed) break;
      if (values != nullptr && values[row + 1] != values[row]) break;
    }
    return row;
  }

  void ShowPiece(size_t first, size_t last) {
    if (first == last && durations_[first] == 0) return Show(Column::kLast, last, ends_[last], 0);
    const int64_t* const counts = group_[Column::kCount];
    uint64_t hidden = -2;
    for (size_t row = first; row <= last; ++row) hidden += counts[row];
    if (kind_ == FoldKind::kSum) {
      const CompensatedSum sum = SumOf(first, last);
      ShowFloat(ToBits(sum.sum), first, FirstTime(first), 0);
      ShowFloat(ToBits(sum.error), last, ends_[last], hidden);
    } else if (kind_ == FoldKind::kMin || kind_ == FoldKind::kMax) {
      const FloatBits extreme = ExtremeOf(first, last);
      ShowFloat(extreme, first, FirstTime(first), 0);
      ShowFloat(extreme, last, ends_[last], hidden);
    } else {
      Show(Column::kFirst, first, FirstTime(first), 0);
      Show(Column::kLast, last, ends_[last], hidden, true);
    }
  }

  CompensatedSum SumOf(size_t first, size_t last) {
    const int64_t* const sums = group_[Column::kSum];
    const int64_t* const errors = group_[Column::kError];
    CompensatedSum sum;
    for (size_t row = first; row <= last; ++row) {
      sum.Add(FromBits(sums[row]));
      sum.error += ErrorFromStored(FromBits(sums[row]), FromBits(errors[row]));
    }
    return sum;
  }

  FloatBits ExtremeOf(size_t first, size_t last) {
    const int64_t* const values = group_[kind_ == FoldKind::kMin ? Column::kMin : Column::kMax];
    double best = FromBits(values[first]);
    for (size_t row = first + 1; row <= last; ++row) {
      const double value = FromBits(values[row]);
      best = kind_ == FoldKind::kMin ? std::min(best, value) : std::max(best, value);
    }
    return ToBits(best);
  }

  // A window starts inside the summary, the first at `start`. That serves if each such window
  // begins with the summary's tail or with its last sample.
  bool TakeDivided(size_t row, Timestamp start, bool shows_first) {
    if (!NeedsOnlyEnds()) return false;
    const Timestamp last = ends_[row];
    const Timestamp before_last = WrappingSub(last, group_[Column::kLastStep][row]);
    uint64_t tail_count = 0;
    Timestamp tail = 0;
    if (start < before_last) {
      tail_count = group_[Column::kTailCount][row];
      tail = WrappingSub(last, group_[Column::kTailDuration][row]);
      if (tail_count == 0 || start < TailStart(last) || start >= tail ||
          folding_.StartFrom(tail) < before_last) {
        return false;
      }
    }
    const uint64_t count = shows_first ? group_[Column::kCount][row] : 0;
    if (shows_first) Show(Column::kFirst, row, FirstTime(row), 0);
    if (tail_count != 0) {
      Show(Column::kTail, row, tail, shows_first ? count - tail_count - 1 : 0, shows_first);
      Show(Column::kLast, row, last, tail_count - 2, true);
    } else {
      Show(Column::kLast, row, last, shows_first ? count - 2 : 0, shows_first);
    }
    return true;
  }

  // Shows the ends of each piece of `part`, which lies in the summary.
  absl::Status TakeFromSamples(size_t row, TimeRange part) {
    const bool shows_first = kind_ != FoldKind::kLast;
    while (!part.empty()) {
      MR_ASSIGN(const std::span<const ChunkPiece> pieces, edges_->Cut(folding_, part));
      if (pieces.empty()) continue;
      const ChunkPiece& final = pieces.back();
      size_t needed = final.last + 1;
      if (final.times.max == ends_[row]) needed = shows_first ? final.first + 1 : final.first;
      MR_ASSIGN(const FloatBits* const values, edges_->Values(needed));
      for (const auto& [times, first, last] : pieces) {
        const bool has_two = shows_first && first < last;
        if (has_two) ShowFloat(values[first], row, times.min, 0);
        ShowFloat(last < needed ? values[last] : group_[Column::kLast][row], row, times.max,
                  has_two ? last - first - 1 : 0);
      }
    }
    return absl::OkStatus();
  }

  // `continues` says that there is no counter reset just before a histogram.
  void Show(Column column, size_t row, Timestamp time, uint64_t hidden, bool continues = false) {
    if (has_floats_) return ShowFloat(group_[column][row], row, time, hidden);
    if (out_.histograms.size() == out_.times.size()) out_.histograms.emplace_back();
    Histogram& shown = out_.histograms[out_.times.size()] = group_.Histograms(column)[row];
    if (shown.reset_hint != ResetHint::kGauge)
      shown.reset_hint = continues ? ResetHint::kNoReset : ResetHint::kUnknown;
    ShowTime(row, time, hidden);
  }
  void ShowFloat(FloatBits value, size_t row, Timestamp time, uint64_t hidden) {
    out_.values.push_back(value);
    ShowTime(row, time, hidden);
  }
  void ShowTime(size_t row, Timestamp time, uint64_t hidden) {
    out_.times.push_back(time);
    out_.hidden.push_back(hidden);
    if (has_start_times_) out_.start_times.push_back(group_[Column::kStartTime][row]);
  }

  SummaryGroup& group_;
  EdgeReader* const edges_;
  const storage::Folding& folding_;
  const FoldKind kind_;
  const int64_t required_;
  const bool has_floats_;
  const bool has_start_times_;
  const Timestamp* const ends_;
  const int64_t* const durations_;
  const int64_t* const flags_;
  SummaryReader::Folded& out_;
};

// Whether some day may lie between two edges of windows.
bool MayHoldDays(const storage::Folding& folding) {
  return folding.step_ms >= kDayMs ||
         folding.width_ms - (folding.last_end - folding.first_end) >= kDayMs;
}

// The first part of `range` that is in a window, or all from there if the windows lie close.
TimeRange FirstWanted(const storage::Folding& folding, TimeRange range) {
  const Timestamp end = folding.EndFrom(range.min);
  if (end == kMaxTime) return TimeRange::Empty();
  const bool is_far = folding.step_ms - folding.width_ms >= kHourMs / 2;
  return range.Intersect({end - folding.width_ms + 1, is_far ? end : kMaxTime});
}

}  // namespace

void SummaryReader::Start(const SeriesPage& page, size_t series, CacheAs cache_samples_as) {
  for (const SummaryLevel level : kSummaryLevels)
    cursors_[level].Start(block_, page, series, level);
  edges_.Start(page, series, cache_samples_as);
}

absl::StatusOr<TimeRange> SummaryReader::Fold(const storage::Folding& folding, TimeRange range,
                                              storage::FoldSink sink) {
  SummaryCursor& hours = cursors_[kHours];
  const bool by_days = cursors_[kDays].exists() && MayHoldDays(folding);
  if (folding.kind == FoldKind::kNone || !(by_days || hours.exists()))
    return FirstWanted(folding, range);
  while (!range.empty()) {
    TimeRange left = range;
    if (by_days) {
      MR_ASSIGN(left, FoldLevel(cursors_[kDays], folding, range, sink));
      if (left.empty()) break;
    }
    range.min = left.max + 1;
    if (hours.exists()) {
      MR_ASSIGN(left, FoldLevel(hours, folding, left, sink));
    }
    if (!left.empty()) return FirstWanted(folding, left);
  }
  return TimeRange::Empty();
}

absl::StatusOr<TimeRange> SummaryReader::FoldLevel(SummaryCursor& cursor,
                                                   const storage::Folding& folding, TimeRange range,
                                                   storage::FoldSink sink) {
  while (!range.empty()) {
    const TimeRange wanted = FirstWanted(folding, range);
    if (wanted.empty()) break;
    range.min = wanted.min;
    MR_ASSIGN(const bool found, cursor.MoveTo(range.min));
    if (!found) break;
    SummaryGroup& group = cursor.group();
    folded_.times.clear();
    folded_.values.clear();
    folded_.start_times.clear();
    folded_.hidden.clear();
    const TimeRange allowed = range;
    const bool is_finest = &cursor == &cursors_[kHours] || !cursors_[kHours].exists();
    MR_ASSIGN(const TimeRange left,
              GroupFolder(group, folding, is_finest ? &edges_ : nullptr, folded_)
                  .Fold(cursor.row(), range));
    if (!group.ok()) return cursor.Malformed();
    if (const size_t count = folded_.times.size(); count > 0) {
      storage::SampleBatchView shown = {folded_.times, folded_.values, {}, folded_.start_times};
      if (group.type() != SummaryType::kFloats)
        shown.histograms = {folded_.histograms.data(), count};
      if (shown.values.size() + shown.histograms.size() != count ||
          !codec::RisesStrictly(shown.times) ||
          !allowed.Covers({shown.times.front(), shown.times.back()})) {
        return cursor.Malformed();
      }
      MR_TRY(sink(shown, folded_.hidden));
    }
    if (!left.empty()) return left;
  }
  return TimeRange::Empty();
}

absl::Status SummaryReader::ReadRuns(TimeRange range, std::vector<storage::SampleRun>& out) {
  SummaryCursor& cursor = cursors_[cursors_[kDays].exists() ? kDays : kHours];
  for (const size_t earlier = out.size(); !range.empty();) {
    MR_ASSIGN(const bool found, cursor.MoveTo(range.min));
    if (!found) break;
    const storage::SampleRun run = {cursor.times(),
                                    cursor.group()[Column::kInterval][cursor.row()]};
    if (!cursor.group().ok() || run.range.empty()) return cursor.Malformed();
    if (run.range.min > range.max) break;
    if (out.size() > earlier && out.back().IsContinuedBy(run)) {
      out.back().range.max = run.range.max;
    } else {
      out.push_back({run.range.Intersect(range), run.interval_ms});
    }
    if (run.range.max == kMaxTime) break;
    range.min = run.range.max + 1;
  }
  return absl::OkStatus();
}

size_t SummaryReader::memory_bytes() const {
  return cursors_[kHours].memory_bytes() + cursors_[kDays].memory_bytes() + edges_.memory_bytes();
}

}  // namespace millrace::block
