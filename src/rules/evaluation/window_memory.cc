#include "rules/evaluation/window_memory.h"

#include <algorithm>
#include <set>

#include "storage/dedup/replica_choice.h"
#include "storage/sample_cursor.h"

namespace millrace::rules {

// Floats of one series.
struct KeptSamples {
  std::vector<Timestamp> times;
  std::vector<FloatBits> values;

  storage::SampleBatchView view() const { return {times, values}; }
  size_t bytes() const { return times.capacity() * (sizeof(Timestamp) + sizeof(FloatBits)); }

  absl::Status Append(const storage::SampleBatchView& batch) {
    if (!batch.histograms.empty() || !batch.start_times.empty())
      return absl::UnimplementedError("only plain floats are kept");
    times.insert(times.end(), batch.times.begin(), batch.times.end());
    values.insert(values.end(), batch.values.begin(), batch.values.end());
    return absl::OkStatus();
  }
};

struct KeptSeries {
  KeptSamples lead;
  KeptSamples middle;
  std::vector<uint64_t> hidden;  // One for each sample of `middle`.
  KeptSamples tail;

  size_t bytes() const { return lead.bytes() + middle.bytes() / 2 * 3 + tail.bytes(); }
};

struct KeptWindow {
  int64_t selected_ms = 0;                  // The width of the engine's selections.
  std::optional<storage::Folding> folding;  // What the engine last asked of the store.
  std::optional<db::ReadMark> mark;         // Of the last evaluation.
  int rest = 0;                             // Evaluations to pass before another try.

  TimeRange held = TimeRange::Empty();
  TimeRange middle;
  bool is_joined = false;
  std::map<Labels, KeptSeries> series;
  MemoryReservation memory;

  void Drop() {
    held = TimeRange::Empty();
    series.clear();
    memory.Release();
  }
};

namespace {

using storage::FoldKind;

// A late sample of this age costs only a longer read. It also covers the reach of a pair's join.
constexpr int64_t kKeptTailMs = 30 * kMinuteMs;
constexpr int kStepsBetweenReadings = 64;

// Notes how the engine folds a set, so that the next step can do that in advance.
class FoldSpy final : public storage::SeriesSet {
 public:
  FoldSpy(std::unique_ptr<storage::SeriesSet> set, std::optional<storage::Folding>& seen)
      : set_(std::move(set)), seen_(seen) {}

  size_t size() const override { return set_->size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<Iterator>(set_->NewIterator(), seen_);
  }
  bool MayHaveLabel(std::string_view name) const override { return set_->MayHaveLabel(name); }
  bool MayHaveSummaries() const override { return set_->MayHaveSummaries(); }

 private:
  struct Iterator final : storage::SeriesIterator {
    Iterator(std::unique_ptr<storage::SeriesIterator> watched, std::optional<storage::Folding>& out)
        : iter(std::move(watched)), seen(out) {}

    absl::Status Seek(size_t index) override { return iter->Seek(index); }
    LabelsView labels() const override { return iter->labels(); }
    absl::StatusOr<storage::SampleBatchView> Next() override { return iter->Next(); }
    void Focus(TimeRange range) override { iter->Focus(range); }
    absl::StatusOr<TimeRange> Fold(const storage::Folding& folding, TimeRange range,
                                   storage::FoldSink sink) override {
      seen = folding;
      return iter->Fold(folding, range, sink);
    }
    void EndSamples() override { iter->EndSamples(); }
    absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
      return iter->ReadExemplars(out);
    }
    std::span<const storage::ReplicaSwitch> replica_switches() const override {
      return iter->replica_switches();
    }
    std::span<const storage::CounterShift> counter_shifts() const override {
      return iter->counter_shifts();
    }

    const std::unique_ptr<storage::SeriesIterator> iter;
    std::optional<storage::Folding>& seen;
  };

  const std::unique_ptr<storage::SeriesSet> set_;
  std::optional<storage::Folding>& seen_;
};

// Serves only a reader that folds as the window was folded.
class KeptSet final : public storage::SeriesSet {
 public:
  explicit KeptSet(const KeptWindow& window) : window_(window) {
    for (const auto& entry : window.series) series_.push_back(&entry);
  }

  size_t size() const override { return series_.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<Iterator>(*this);
  }
  bool MayHaveSummaries() const override { return true; }

 private:
  using Entry = std::pair<const Labels, KeptSeries>;

  struct Iterator final : storage::SeriesIterator {
    explicit Iterator(const KeptSet& of) : set(of) {}

    absl::Status Seek(size_t index) override {
      current = set.series_[index];
      focused.reset();
      return absl::OkStatus();
    }
    LabelsView labels() const override { return current->first.view(); }
    absl::StatusOr<storage::SampleBatchView> Next() override {
      if (!focused) return absl::InternalError("a kept window was read without folding");
      return std::exchange(*focused, {});
    }
    void Focus(TimeRange range) override {
      const KeptSeries& kept = current->second;
      focused = (range.max < set.window_.middle.min ? kept.lead : kept.tail).view().Within(range);
    }
    absl::StatusOr<TimeRange> Fold(const storage::Folding& folding, TimeRange range,
                                   storage::FoldSink sink) override {
      const TimeRange middle = set.window_.middle;
      if (folding.kind != set.window_.folding->kind || !range.Covers(middle))
        return absl::InternalError("a kept window was folded in another way");
      if (range.min < middle.min) return TimeRange{range.min, middle.min - 1};
      const KeptSeries& kept = current->second;
      if (!kept.hidden.empty()) MR_TRY(sink(kept.middle.view(), kept.hidden));
      return TimeRange{middle.max + 1, range.max};
    }
    absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
      out.clear();
      return absl::OkStatus();
    }

    const KeptSet& set;
    const Entry* current = nullptr;
    std::optional<storage::SampleBatchView> focused;
  };

  const KeptWindow& window_;
  std::vector<const Entry*> series_;
};

// Brings a window up to date for one selection. After an error, the window must be dropped.
class WindowReader {
 public:
  WindowReader(const storage::Queryable& source, std::span<const Matcher> selector,
               const storage::ReadContext& context, KeptWindow& window)
      : source_(source), selector_(selector), context_(context), window_(window) {}

  absl::Status ReadAnew(TimeRange range, TimeRange middle) {
    window_.Drop();
    window_.middle = middle;
    MR_TRY(ReadPlain({range.min, middle.min - 1}, &KeptSeries::lead));
    MR_TRY(ForEachSeries(middle, [this](auto& iter, auto& kept) { return Fold(iter, kept); }));
    window_.held = range;
    return ReadPlain({middle.max + 1, range.max}, &KeptSeries::tail);
  }

  // Replaces the tail's samples in `times`, and those after.
  absl::Status ReadTail(TimeRange times) {
    for (auto& [labels, kept] : window_.series) {
      std::vector<Timestamp>& known = kept.tail.times;
      known.erase(std::ranges::lower_bound(known, times.min), known.end());
      kept.tail.values.resize(known.size());
    }
    window_.held.max = times.max;
    return ReadPlain(times, &KeptSeries::tail);
  }

 private:
  absl::Status ForEachSeries(
      TimeRange range,
      absl::FunctionRef<absl::Status(storage::SeriesIterator&, KeptSeries&)> read) {
    MR_ASSIGN(const auto set, source_.Select(selector_, range, context_));
    const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
    auto place = window_.series.begin();
    for (size_t i = 0; i < set->size(); ++i, ++place) {
      MR_TRY(iter->Seek(i));
      std::strong_ordering order = std::strong_ordering::less;
      for (; place != window_.series.end(); ++place) {
        order = CompareLabels(place->first.view(), iter->labels());
        if (std::is_gteq(order)) break;
      }
      if (std::is_neq(order)) {
        size_t bytes = sizeof(*place) + 128;
        for (const auto& [name, value] : iter->labels())
          bytes += sizeof(LabelView) + name.size() + value.size();
        MR_TRY(window_.memory.Grow(bytes));
        place = window_.series.emplace_hint(place, Labels(iter->labels()), KeptSeries());
      }
      const size_t bytes_before = place->second.bytes();
      MR_TRY(read(*iter, place->second));
      if (const size_t grown = place->second.bytes() - bytes_before; grown > 0)
        MR_TRY(window_.memory.Grow(grown));
    }
    return absl::OkStatus();
  }

  absl::Status ReadPlain(TimeRange range, KeptSamples KeptSeries::*part) {
    return ForEachSeries(range, [&](storage::SeriesIterator& iter, KeptSeries& kept) {
      while (true) {
        MR_ASSIGN(const storage::SampleBatchView batch, iter.Next());
        if (batch.empty()) return absl::OkStatus();
        MR_TRY((kept.*part).Append(batch));
      }
    });
  }

  absl::Status Fold(storage::SeriesIterator& iter, KeptSeries& kept) const {
    const TimeRange middle = window_.middle;
    const storage::Folding folding = {window_.folding->kind, middle.max, middle.max, 0,
                                      middle.max - middle.min + 1};
    const auto sink = [&](const storage::SampleBatchView& shown, std::span<const uint64_t> hidden) {
      kept.hidden.insert(kept.hidden.end(), hidden.begin(),
                         hidden.begin() + std::ssize(shown.times));
      return kept.middle.Append(shown);
    };
    storage::SampleCursor cursor;
    cursor.Reset(iter);
    for (TimeRange rest = middle; !rest.empty();) {
      MR_ASSIGN(const TimeRange unfolded, iter.Fold(folding, rest, sink));
      if (unfolded.empty()) break;
      cursor.Focus(unfolded);
      while (true) {
        MR_ASSIGN(const storage::SampleBatchView batch, cursor.Next());
        if (batch.empty()) break;
        MR_TRY(kept.middle.Append(batch));
      }
      kept.hidden.resize(kept.middle.times.size());
      rest.min = unfolded.max + 1;
    }
    return absl::OkStatus();
  }

  const storage::Queryable& source_;
  const std::span<const Matcher> selector_;
  const storage::ReadContext& context_;
  KeptWindow& window_;
};

// The first time in `range` at which the two states may show other samples, or kMaxTime.
Timestamp FirstChange(const db::ReadMark& before, const db::ReadMark& now, TimeRange range,
                      bool is_joined) {
  const TimeRange margin = is_joined ? storage::RangeForChoice({0, 0}) : TimeRange{0, 0};
  Timestamp first = kMaxTime;
  for (const TimeRange change : db::ChangesBetween(before, now)) {
    const TimeRange shown = {SaturatingAdd(change.min, -margin.max),
                             SaturatingAdd(change.max, -margin.min)};
    if (shown.Overlaps(range)) first = std::min(first, shown.min);
  }
  return first;
}

}  // namespace

class WindowMemory::Source final : public storage::Queryable {
 public:
  Source(WindowMemory& memory, const storage::Queryable& source, const Evaluation& evaluation,
         bool is_counters)
      : memory_(memory), source_(source), evaluation_(evaluation) {
    if (!is_counters)
      counters_ = std::make_unique<Source>(memory, source.AsCounters(), evaluation, true);
  }

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override {
    // A second selection would change the window under the first one's set.
    if (range.max - range.min < kShortestKeptWindowMs || !served_.insert(selector.data()).second)
      return source_.Select(selector, range, context);
    std::unique_ptr<KeptWindow>& window = memory_.windows_[selector.data()];
    if (window == nullptr || window->selected_ms != range.max - range.min) {
      window = std::make_unique<KeptWindow>();
      window->selected_ms = range.max - range.min;
      window->memory = MemoryReservation(evaluation_.budget);
    }
    const absl::StatusOr<bool> is_kept = Update(*window, selector, range, context);
    if (is_kept.value_or(false)) return std::make_unique<KeptSet>(*window);
    // If the error was the store's, the plain read meets it again.
    if (!is_kept.ok()) window->rest = kStepsBetweenReadings;
    window->Drop();
    MR_ASSIGN(std::unique_ptr<storage::SeriesSet> set, source_.Select(selector, range, context));
    return std::make_unique<FoldSpy>(std::move(set), window->folding);
  }
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override {
    return source_.ReadMetadata(context);
  }
  const Queryable& AsCounters() const override { return counters_ != nullptr ? *counters_ : *this; }

 private:
  // Returns false if this step is to read the store.
  absl::StatusOr<bool> Update(KeptWindow& window, std::span<const Matcher> selector,
                              TimeRange range, const storage::ReadContext& context) const {
    const std::optional<db::ReadMark> before = std::exchange(window.mark, evaluation_.mark);
    window.rest = std::max(window.rest - 1, 0);
    if (!before || !window.folding || window.rest > 0) return false;
    const storage::Folding folding = *window.folding;
    const int64_t lead_ms =
        std::min(std::max(kStepsBetweenReadings * evaluation_.interval_ms, kKeptTailMs),
                 folding.width_ms / 8);
    if (folding.step_ms != 0 || folding.kind == FoldKind::kNone ||
        folding.kind == FoldKind::kLast || lead_ms < 4 * evaluation_.interval_ms) {
      return false;
    }
    const Timestamp start = range.max - folding.width_ms + 1;
    const bool still_fits =
        !window.held.empty() && range.max >= window.held.max && start <= window.middle.min;
    const TimeRange middle =
        still_fits ? window.middle : TimeRange{start + lead_ms, range.max - kKeptTailMs};
    // While old samples keep changing, keeping them would only add work.
    const Timestamp changed = FirstChange(*before, evaluation_.mark, range, window.is_joined);
    if (changed <= middle.max) return false;

    WindowReader reader(source_, selector, context, window);
    if (still_fits) {
      // The last step may have seen its group's results, which were then not stored.
      const int64_t margin_ms = window.is_joined ? storage::RangeForChoice({0, 0}).max : 0;
      MR_TRY(reader.ReadTail({std::min(changed, window.held.max - margin_ms), range.max}));
    }
    if (still_fits && (window.is_joined || !evaluation_.join.has_joined)) {
      ++memory_.reuses_;
    } else {
      MR_TRY(reader.ReadAnew(range, middle));
      window.is_joined = evaluation_.join.has_joined;
    }
    // Rates need the switches between replicas, and a total depends on more than its own time.
    const bool is_rate = folding.kind == FoldKind::kCounter || folding.kind == FoldKind::kEnds;
    if (evaluation_.deltas.has_totals || (window.is_joined && is_rate))
      return absl::UnimplementedError("these samples depend on the range that is read");
    return true;
  }

  WindowMemory& memory_;
  const storage::Queryable& source_;
  const Evaluation evaluation_;
  std::unique_ptr<const Source> counters_;
  mutable std::set<const Matcher*> served_;
};

WindowMemory::WindowMemory() = default;
WindowMemory::~WindowMemory() = default;

std::unique_ptr<storage::Queryable> WindowMemory::Over(const storage::Queryable& source,
                                                       const Evaluation& evaluation) {
  if (std::exchange(expr_, evaluation.expr) != evaluation.expr) windows_.clear();
  return std::make_unique<Source>(*this, source, evaluation, /*is_counters=*/false);
}

}  // namespace millrace::rules
