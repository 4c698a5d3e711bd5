// Binary operators between two instant vectors. Prometheus matches series again at every step. Here
// they are matched once, by a hash join on their matching labels, and the operator then runs over
// whole columns. For `errors / on(job) group_left requests`:
//
//   "many" side                       "one" side             result
//   errors{job="api", code="500"}     requests{job="api"}    {job="api", code="500"}
//   errors{job="api", code="503"}     the same series        {job="api", code="503"}
//
// Two series on the "one" side may have the same matching labels if they never have a sample at the
// same step. So where several series share a match, duplicates are still checked step by step.
//
// `and` and `unless` stream their left side, and hold only the steps at which the right side has
// each match.

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "base/text.h"
#include "promql/operators/aggregations.h"
#include "promql/operators/binary_operators.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

constexpr size_t kWorkOfMatching = 64;

// Keeps the samples of `input` that have a match in `other` at their step, or those that have none.
absl::StatusOr<VectorPtr> FilterByMatch(VectorPtr input, const VectorStream& other,
                                        const LabelFilter& matching, bool keeps_matched) {
  struct Matches {
    TablePtr counts;
    absl::flat_hash_map<std::string, const StepColumn*> by_key;
    MemoryReservation memory;
  };
  const auto matches = std::make_shared<Matches>();
  MR_ASSIGN(matches->counts, CountByGroup(other, matching));
  WorkerContext worker(other.scope().evaluation);
  matches->memory = worker.evaluation().NewReservation();
  MR_TRY(matches->memory.Grow(matches->counts->IndexBytes(sizeof(void*))));
  for (const TableRow& row : matches->counts->rows()) {
    MR_TRY(worker.Progress(kWorkOfMatching));
    matches->by_key[LabelsKey(row.labels.view())] = &row.column;
  }
  return MapRows(std::move(input), [=](VectorRow& row, WorkerContext&) {
    std::string key;
    matching.MakeKey(row.labels, key);
    const auto found = matches->by_key.find(key);
    for (size_t step = 0; step < row.column.size(); ++step) {
      const bool is_matched = found != matches->by_key.end() && found->second->has(step);
      if (is_matched != keeps_matched) row.column.Erase(step);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<VectorPtr> Union(VectorPtr left, VectorPtr right, const LabelFilter& matching) {
  MR_ASSIGN(TablePtr all, Collect(std::move(left)));
  MR_ASSIGN(VectorPtr unmatched, FilterByMatch(std::move(right), *all, matching, false));
  MR_ASSIGN(const TablePtr more, Collect(std::move(unmatched)));
  std::ranges::move(more->rows(), std::back_inserter(all->rows()));
  MR_TRY(all->MergeEqualLabels());
  return all;
}

// Arithmetic and comparison. The "many" side is the left, unless the query says group_right.
class VectorJoin {
 public:
  VectorJoin(const Expr& operation, const LabelFilter& matching, const VectorTable& many,
             const VectorTable& one)
      : operation_(operation),
        rules_(*operation.matching),
        matching_(matching),
        many_(many),
        one_(one),
        worker_(many.scope().evaluation),
        memory_(many.scope().evaluation.NewReservation()),
        result_(std::make_unique<VectorTable>(many.scope())) {}

  absl::StatusOr<TablePtr> Run() {
    MR_ASSIGN(const std::vector<Match*> matches_of_one, IndexRows(one_, &Match::ones));
    MR_ASSIGN(const std::vector<Match*> matches_of_many, IndexRows(many_, &Match::manys));
    for (size_t i = 0; i < one_.size(); ++i) {
      if (matches_of_one[i]->ones[0] == &one_.rows()[i]) MR_TRY(CheckUnique(*matches_of_one[i]));
    }
    for (size_t i = 0; i < many_.size(); ++i)
      MR_TRY(JoinMany(many_.rows()[i], *matches_of_many[i]));
    for (size_t i = 0; i < one_.size() && rules_.fill_left; ++i) {
      Match& match = *matches_of_one[i];
      const TableRow& row = one_.rows()[i];
      const auto is_taken = [&](size_t step) { return !match.taken.empty() && match.taken[step]; };
      MR_TRY(JoinPair(Filler(row, *rules_.fill_left, is_taken), row, match));
    }
    MR_TRY(result_->MergeEqualLabels());
    return std::move(result_);
  }

 private:
  // The rows of both sides that have the same matching labels.
  struct Match {
    std::vector<const TableRow*> ones;
    std::vector<const TableRow*> manys;
    // The steps at which a pair was formed, overall and for each result label set. Filled only
    // where two pairs could collide, or for fill_left.
    std::vector<bool> taken;
    absl::flat_hash_map<std::string, std::vector<bool>> taken_by_result;
  };

  size_t steps() const { return many_.steps(); }
  bool is_one_to_one() const { return rules_.cardinality == Cardinality::kOneToOne; }
  bool is_swapped() const { return rules_.cardinality == Cardinality::kOneToMany; }

  absl::StatusOr<std::vector<Match*>> IndexRows(const VectorTable& table,
                                                std::vector<const TableRow*> Match::*side) {
    std::vector<Match*> matches;
    matches.reserve(table.size());
    std::string key;
    for (const TableRow& row : table.rows()) {
      matching_.MakeKey(row.labels.view(), key);
      const auto [entry, is_new] = matches_.try_emplace(key);
      constexpr size_t kBytesOfPointers = 48;  // To the row and to the entry, with room to grow.
      MR_TRY(memory_.Grow(kBytesOfPointers + (is_new ? sizeof(*entry) + key.size() : 0)));
      MR_TRY(worker_.Progress(kWorkOfMatching));
      (matches.emplace_back(&entry->second)->*side).push_back(&row);
    }
    return matches;
  }

  // Whether duplicates at this step are an error. Prometheus skips a step where one side is empty.
  bool IsJoinedAt(size_t step) {
    if (rules_.fill_left || rules_.fill_right) return true;
    if (many_has_step_.empty()) {
      many_has_step_.resize(steps());
      for (const TableRow& row : many_.rows()) {
        for (size_t i = 0; i < steps(); ++i) many_has_step_[i] |= row.column.has(i);
      }
    }
    return many_has_step_[step] != 0;
  }

  absl::Status CheckUnique(const Match& match) {
    for (size_t step = 0; step < steps() && match.ones.size() > 1; ++step) {
      MR_TRY(worker_.Progress(match.ones.size()));
      const TableRow* earlier = nullptr;
      for (const TableRow* row : match.ones) {
        if (!row->column.has(step)) continue;
        if (earlier != nullptr && IsJoinedAt(step)) return DuplicateError(*earlier, *row);
        earlier = row;
      }
    }
    return absl::OkStatus();
  }

  absl::Status DuplicateError(const TableRow& a, const TableRow& b) const {
    std::string names[] = {GoLabelSet(a.labels.view()), GoLabelSet(b.labels.view())};
    std::ranges::sort(names);
    return ExecutionError(Cat(
        "found duplicate series for the match group ", GoLabelSet(matching_.Apply(a.labels.view())),
        " on the ", is_swapped() ? "left" : "right", " hand-side of the operation: [", names[0],
        ", ", names[1],
        "];many-to-many matching not allowed: matching labels must be unique on one side"));
  }

  // For the fill modifiers: a row with `value` at each step where `row` has no partner.
  TableRow Filler(const TableRow& row, double value, absl::FunctionRef<bool(size_t)> has_partner) {
    StepColumn column;
    column.Reset(steps());
    for (size_t step = 0; step < steps(); ++step) {
      if (!has_partner(step)) column.values[step] = value;
    }
    return {Labels(matching_.Apply(row.labels.view())), false, std::move(column),
            Reservation(worker_.evaluation())};
  }

  absl::Status JoinMany(const TableRow& row, Match& match) {
    for (const TableRow* one : match.ones) MR_TRY(JoinPair(row, *one, match));
    if (!rules_.fill_right) return absl::OkStatus();
    const auto has_partner = [&](size_t step) {
      return std::ranges::any_of(match.ones, [=](auto* one) { return one->column.has(step); });
    };
    return JoinPair(row, Filler(row, *rules_.fill_right, has_partner), match);
  }

  std::vector<LabelView> ResultLabels(LabelsView many, LabelsView one) const {
    const bool drops_later = many_.scope().evaluation.features().delayed_name_removal;
    const bool drops_metadata = operation_.returns_bool ? !drops_later : ChangesMetric(operation_);
    std::vector<LabelView> labels(many.begin(), many.end());
    std::erase_if(labels, [&](const LabelView& label) {
      if (drops_metadata && IsMetadataLabel(label.name)) return true;
      if (!is_one_to_one()) return false;
      // ignoring() leaves the name out of the match, but not out of the result.
      if (label.name != kMetricNameLabel || rules_.on) return !matching_.Keeps(label.name);
      return std::ranges::find(rules_.labels, label.name) != rules_.labels.end();
    });
    for (const std::string& name : rules_.include) SetLabel(labels, name, LabelValue(one, name));
    return labels;
  }

  // The steps already taken by pairs with these result labels. Null if no other pair can collide.
  absl::StatusOr<std::vector<bool>*> StepsOfResult(Match& match, LabelsView labels) {
    if (match.manys.size() < 2 && !rules_.fill_left) return nullptr;
    match.taken.resize(steps());
    const std::string key = is_one_to_one() ? "" : LabelsKey(labels);
    const auto [entry, is_new] = match.taken_by_result.try_emplace(key, steps());
    if (is_new) MR_TRY(memory_.Grow(2 * sizeof(*entry) + key.size() + steps() / 4));
    return &entry->second;
  }

  absl::Status JoinPair(const TableRow& many, const TableRow& one, Match& match) {
    const size_t bytes = many.column.bytes() + one.column.bytes();
    MR_TRY(worker_.CheckMemoryLeft(bytes));
    MR_TRY(worker_.Progress(kWorkOfMatching + bytes / sizeof(double)));
    const std::vector<LabelView> labels = ResultLabels(many.labels.view(), one.labels.view());
    MR_ASSIGN(std::vector<bool>* const taken, StepsOfResult(match, labels));
    const StepColumn& left = is_swapped() ? one.column : many.column;
    const StepColumn& right = is_swapped() ? many.column : one.column;
    StepColumn column;
    column.Reset(steps());
    if (taken == nullptr && left.histograms.empty() && right.histograms.empty() &&
        ApplyToColumns(operation_.op, left.values.data(), right.values.data(), column.values)) {
      return result_->Add(labels, operation_.returns_bool, std::move(column));
    }
    for (size_t step = 0; step < column.size(); ++step) {
      const bool is_paired =
          left.has(step) && right.has(step) &&
          ApplyAtStep(operation_, StepOperand::At(left, step), StepOperand::At(right, step), false,
                      column, step, worker_);
      if (!is_paired || taken == nullptr) continue;
      if ((*taken)[step]) {
        return ExecutionError(
            Cat("multiple matches for labels: ",
                is_one_to_one() ? "many-to-one matching must be explicit (group_left/group_right)"
                                : "grouping labels must ensure unique matches"));
      }
      (*taken)[step] = match.taken[step] = true;
    }
    return result_->Add(labels, operation_.returns_bool, std::move(column));
  }

  const Expr& operation_;
  const VectorMatching& rules_;
  const LabelFilter& matching_;
  const VectorTable& many_;
  const VectorTable& one_;
  WorkerContext worker_;
  MemoryReservation memory_;
  TablePtr result_;
  absl::node_hash_map<std::string, Match> matches_;
  std::vector<uint8_t> many_has_step_;
};

}  // namespace

absl::StatusOr<VectorPtr> ApplyBetweenVectors(const Expr& operation, VectorPtr left,
                                              VectorPtr right) {
  const auto matching = LabelFilter::Grouping(operation.matching->labels, operation.matching->on);
  if (operation.op == Operator::kOr) return Union(std::move(left), std::move(right), matching);
  if (IsSetOperator(operation.op)) {
    return FilterByMatch(std::move(left), *right, matching, operation.op == Operator::kAnd);
  }
  MR_ASSIGN(TablePtr many, Collect(std::move(left)));
  MR_ASSIGN(TablePtr one, Collect(std::move(right)));
  if (operation.matching->cardinality == Cardinality::kOneToMany) many.swap(one);
  return VectorJoin(operation, matching, *many, *one).Run();
}

}  // namespace millrace::promql
