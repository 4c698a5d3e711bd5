#include "promql/functions/info_function.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include "base/text.h"
#include "promql/engine/label_sets.h"
#include "promql/engine/vector_table.h"
#include "promql/functions/window_functions.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

constexpr const char* kIdentifyingLabels[] = {"instance", "job"};

// The time of each step's sample, in milliseconds.
absl::Status InfoTimes(const WindowedSeries& series) {
  MR_TRY(LastSamples(series));
  if (series.out.HasHistograms()) {
    return ExecutionError(Cat("this should be an info metric, with float samples: ",
                              GoLabelSet(series.samples.labels)));
  }
  series.constant_run = {};
  for (size_t step = 0; step < series.out.size(); ++step) {
    if (!series.out.has(step)) continue;
    series.out.values[step] = series.samples.times[series.bounds.spans[step].end - 1];
  }
  return absl::OkStatus();
}

class InfoJoin {
 public:
  InfoJoin(const Expr& call, const VectorTable& base)
      : base_(base),
        worker_(base.scope().evaluation),
        identity_(
            LabelFilter::Only({std::begin(kIdentifyingLabels), std::end(kIdentifyingLabels)})),
        result_(std::make_unique<VectorTable>(base.scope())) {
    if (call.operands.size() > 1) {
      for (const Matcher& matcher : call.operands[1]->matchers) {
        (matcher.name() == kMetricNameLabel ? names_ : data_).push_back(matcher);
      }
    }
    if (names_.empty()) {
      names_.push_back(*Matcher::Create(MatchType::kEqual, kMetricNameLabel, "target_info"));
    } else if (std::ranges::all_of(names_, &Matcher::negated)) {
      names_.push_back(*Matcher::Create(MatchType::kRegex, kMetricNameLabel, ".+_info"));
    }
  }

  absl::StatusOr<TablePtr> Run(WindowGrid windows) {
    constexpr size_t kBytesOfTreeNode = 96;
    MemoryReservation reservation = worker_.evaluation().NewReservation();
    MR_TRY(reservation.Grow(base_.IndexBytes(kBytesOfTreeNode)));
    MR_ASSIGN(const TablePtr infos, SelectInfos(windows));
    MR_TRY(reservation.Grow(infos->IndexBytes(kBytesOfTreeNode)));
    std::string key;
    for (const TableRow& info : infos->rows()) {
      identity_.MakeKey(info.labels.view(), key);
      by_identity_[key][MetricName(info.labels.view())].push_back(&info);
    }
    for (const TableRow& row : base_.rows()) {
      identity_.MakeKey(row.labels.view(), key);
      MR_TRY(IsInfo(row) ? result_->Add(row.labels.view(), row.drops_name, row.column)
                         : Enrich(row, by_identity_[key]));
    }
    MR_TRY(result_->MergeEqualLabels());
    return std::move(result_);
  }

 private:
  using Rows = std::vector<const TableRow*>;
  using RowsByMetric = std::map<std::string_view, Rows>;

  bool IsInfo(const TableRow& row) const { return Matches(names_, row.labels.view()); }

  absl::StatusOr<TablePtr> SelectInfos(WindowGrid windows) const {
    Selector selector;
    for (const char* name : kIdentifyingLabels) {
      std::set<std::string> patterns;
      for (const TableRow& row : base_.rows()) {
        const std::string value(LabelValue(row.labels.view(), name));
        if (!value.empty() && !IsInfo(row)) patterns.insert(RE2::QuoteMeta(value));
      }
      if (patterns.empty()) continue;
      MR_ASSIGN(Matcher any,
                Matcher::Create(MatchType::kRegex, name, absl::StrJoin(patterns, "|")));
      selector.push_back(std::move(any));
    }
    if (selector.empty()) return std::make_unique<VectorTable>(base_.scope());
    selector.insert(selector.end(), names_.begin(), names_.end());
    selector.insert(selector.end(), data_.begin(), data_.end());
    MR_ASSIGN(RangeInputPtr range_input, SelectSamples(base_.scope().evaluation, selector, windows,
                                                       {.keeps_stale_markers = true}));
    return Collect(ApplyToWindows(base_.scope(), std::move(range_input), {.windows = windows},
                                  InfoTimes, Counted::kResults));
  }

  // For each info metric, the series with the newest sample at the step.
  static absl::StatusOr<Rows> Current(const RowsByMetric& infos, size_t step) {
    Rows current;
    for (const auto& [metric, rows] : infos) {
      const TableRow* newest = nullptr;
      for (const TableRow* row : rows) {
        if (!row->column.has(step)) continue;
        const double time = row->column.values[step];
        if (newest != nullptr && newest->column.values[step] == time) {
          return ExecutionError(Cat("found duplicate series for info metric: existing ",
                                    GoLabelSet(newest->labels.view()), " @ ", GoPlainFloat(time),
                                    ", new ", GoLabelSet(row->labels.view()), " @ ",
                                    GoPlainFloat(time)));
        }
        if (newest == nullptr || newest->column.values[step] < time) newest = row;
      }
      if (newest != nullptr) current.push_back(newest);
    }
    return current;
  }

  absl::StatusOr<std::vector<LabelView>> JoinLabels(LabelsView own, const Rows& infos) const {
    std::vector<LabelView> labels(own.begin(), own.end());
    for (const TableRow* info : infos) {
      for (const LabelView& label : info->labels.view()) {
        const bool is_wanted =
            data_.empty() || std::ranges::find(data_, label.name, &Matcher::name) != data_.end();
        if (!is_wanted || label.name == kMetricNameLabel || !LabelValue(own, label.name).empty()) {
          continue;
        }
        const std::string_view added = LabelValue(labels, label.name);
        if (!added.empty() && added != label.value) {
          return ExecutionError(Cat("conflicting label: ", label.name));
        }
        SetLabel(labels, label.name, label.value);
      }
    }
    return labels;
  }

  // Splits the row by the info series that are current at each of its steps.
  absl::Status Enrich(const TableRow& row, const RowsByMetric& infos) {
    std::map<Rows, size_t> places;
    std::vector<std::pair<Rows, std::vector<size_t>>> parts;
    for (size_t step = 0; step < row.column.size(); ++step) {
      if (!row.column.has(step)) continue;
      MR_ASSIGN(Rows current, Current(infos, step));
      const auto [place, is_new] = places.try_emplace(current, parts.size());
      if (is_new) parts.emplace_back(std::move(current), std::vector<size_t>());
      parts[place->second].second.push_back(step);
    }
    for (const auto& [current, steps] : parts) {
      MR_TRY(worker_.Progress(row.column.size()));
      if (current.empty() && !Matches(data_, {})) continue;
      StepColumn column;
      column.Reset(row.column.size());
      for (const size_t step : steps) column.CopyStep(step, row.column, step);
      MR_ASSIGN(const std::vector<LabelView> labels, JoinLabels(row.labels.view(), current));
      MR_TRY(result_->Add(labels, row.drops_name, std::move(column)));
    }
    return absl::OkStatus();
  }

  const VectorTable& base_;
  WorkerContext worker_;
  const LabelFilter identity_;
  Selector names_;
  Selector data_;
  std::map<std::string, RowsByMetric> by_identity_;
  TablePtr result_;
};

}  // namespace

absl::StatusOr<VectorPtr> AddInfoLabels(const Expr& call, VectorPtr input, WindowGrid windows) {
  MR_ASSIGN(const TablePtr base, Collect(std::move(input)));
  return InfoJoin(call, *base).Run(windows);
}

}  // namespace millrace::promql
