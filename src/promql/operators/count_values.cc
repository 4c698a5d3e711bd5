
#include <algorithm>
#include <map>

#include "base/text.h"
#include "promql/engine/step_tally.h"
#include "promql/operators/aggregations.h"
#include "promql/operators/grouping.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

class ValueCountState final : public GroupState {
 public:
  ValueCountState(std::string_view label, size_t steps) : label_(label), steps_(steps) {}

  absl::Status Add(size_t /*index*/, VectorRow& row, WorkerContext& worker) override {
    constexpr size_t kWorkOfRun = 64;
    const StepColumn& column = row.column;
    for (uint32_t first = 0, end = 1; first < steps_; first = end++) {
      MR_TRY(worker.Progress(kWorkOfRun));
      if (const FloatHistogram* histogram = column.histogram(first)) {
        AddRun(FormatHistogram(*histogram), {first, end});
      } else if (const double value = column.values[first]; IsPresent(value)) {
        while (end < steps_ && ToBits(column.values[end]) == ToBits(value)) ++end;
        AddRun(GoPlainFloat(value), {first, end});
      }
    }
    return absl::OkStatus();
  }

  size_t MaxGrowthBy(const StepColumn& column) const override {
    return kBytesOfEntry * column.size() + 3 * column.bytes();
  }

  void Merge(GroupState& later, WorkerContext& /*worker*/) override {
    auto& other = static_cast<ValueCountState&>(later);
    runs_.merge(other.runs_);  // Leaves the values that both have.
    for (const auto& [value, runs] : other.runs_) {
      std::ranges::copy(runs, std::back_inserter(runs_[value]));
    }
    bytes_ += other.bytes_;
  }

  absl::Status Finish(const GroupOutput& out) override {
    std::vector<LabelView> labels(out.labels.begin(), out.labels.end());
    for (const auto& [value, runs] : runs_) {
      MR_TRY(out.worker.Progress(steps_));
      StepTally tally(steps_);
      for (const auto& [first, end] : runs) tally.AddRun(first, end);
      SetLabel(labels, label_, value);
      MR_TRY(out.table.Add(labels, false, tally.Results([](size_t, double n) { return n; })));
    }
    return absl::OkStatus();
  }

  size_t bytes() const override { return bytes_; }

 private:
  using Run = std::pair<uint32_t, uint32_t>;

  static constexpr size_t kBytesOfEntry = 144;

  void AddRun(const std::string& value, Run run) {
    std::vector<Run>& runs = runs_[value];
    bytes_ += 2 * sizeof(Run) + (runs.empty() ? kBytesOfEntry + value.size() : 0);
    runs.push_back(run);
  }

  const std::string_view label_;
  const size_t steps_;
  std::map<std::string, std::vector<Run>> runs_;
  size_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<TablePtr> CountValues(const Expr& aggregation, const VectorStream& input) {
  const std::string& label = WithoutParens(*aggregation.operands[1]).text;
  if (label.empty() || !IsValidUtf8(label)) {
    return ExecutionError(Cat("invalid label name ", GoQuote(label)));
  }
  std::vector<std::string> names = aggregation.grouping;
  if (!aggregation.without) {
    std::erase(names, label);
  } else if (const auto grouping = LabelFilter::Grouping(names, false); !grouping.Keeps(label)) {
    MR_ASSIGN(TablePtr counts, CountByGroup(input, grouping));
    for (TableRow& row : counts->rows()) row.drops_name = false;
    return counts;
  } else {
    names.push_back(label);
  }
  return ReduceGroups(input, LabelFilter::Grouping(std::move(names), !aggregation.without),
                      [&] { return std::make_unique<ValueCountState>(label, input.steps()); });
}

}  // namespace millrace::promql
