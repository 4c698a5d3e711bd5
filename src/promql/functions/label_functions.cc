#include "promql/functions/instant_functions.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include "base/text.h"
#include "model/regex_replacement.h"
#include "model/regex_scope.h"
#include "promql/engine/label_sets.h"
#include "promql/engine/vector_table.h"

namespace millrace::promql {
namespace {

// Nested calls can double a value each time, and LabelsKey() stores its size in three bytes.
constexpr size_t kMaxLabelValueBytes = (1 << 24) - 1;

absl::Status CheckLabelName(const FunctionCall& call, std::string_view role,
                            std::string_view name) {
  if (!name.empty() && IsValidUtf8(name)) return absl::OkStatus();
  return ExecutionError(Cat("invalid ", role, " label name in ", call.name(), "(): ", name));
}

// Sets the label that the second argument names, wherever `make_value` returns true. That may stop
// early once the value is too long.
absl::StatusOr<VectorPtr> Relabel(FunctionCall call,
                                  absl::FunctionRef<bool(LabelsView, std::string&)> make_value) {
  const std::string& name = call.text(1);
  MR_TRY(CheckLabelName(call, "destination", name));
  MR_ASSIGN(TablePtr table, Collect(std::move(call.vector)));
  WorkerContext worker(call.scope.evaluation);
  std::string value;
  for (TableRow& row : table->rows()) {
    const LabelsView old_labels = row.labels.view();
    value.clear();
    const bool is_set = make_value(old_labels, value);
    MR_TRY(worker.Progress(LabelsBytes(old_labels) + value.size()));
    if (!is_set) continue;
    if (value.size() > kMaxLabelValueBytes) {
      return absl::OutOfRangeError(
          Cat(call.name(), "() made a label value over the limit of 16 MiB"));
    }
    MR_TRY(row.reservation.Add(0, name.size() + value.size()));
    std::vector<LabelView> labels(old_labels.begin(), old_labels.end());
    SetLabel(labels, name, value);
    row.labels = Labels(labels);
    row.drops_name &= name != kMetricNameLabel;
  }
  MR_TRY(table->MergeEqualLabels());
  return table;
}

// Removes and returns the leading run of digits, or of other bytes.
std::string_view TakeChunk(std::string_view& text) {
  constexpr std::string_view kDecimal = "0123456789";
  const std::string_view chunk =
      text.substr(0, absl::ascii_isdigit(text[0]) ? text.find_first_not_of(kDecimal)
                                                  : text.find_first_of(kDecimal));
  text.remove_prefix(chunk.size());
  return chunk;
}

// Natural order, in which runs of digits compare as numbers.
std::strong_ordering CompareNaturally(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty()) {
    std::string_view x = TakeChunk(a);
    std::string_view y = TakeChunk(b);
    if (absl::ascii_isdigit(x[0]) && absl::ascii_isdigit(y[0])) {
      x.remove_prefix(std::min(x.find_first_not_of('0'), x.size()));
      y.remove_prefix(std::min(y.find_first_not_of('0'), y.size()));
      if (x.size() != y.size()) return x.size() <=> y.size();
    }
    if (x != y) return x <=> y;
  }
  return a.size() <=> b.size();
}

std::strong_ordering CompareByLabels(const FunctionCall& call, const Labels& a, const Labels& b) {
  for (size_t i = 1; i < call.expr.operands.size(); ++i) {
    const std::string& name = call.text(i);
    const auto order = CompareNaturally(LabelValue(a.view(), name), LabelValue(b.view(), name));
    if (std::is_neq(order)) return order;
  }
  return a <=> b;
}

}  // namespace

absl::StatusOr<VectorPtr> LabelReplace(FunctionCall call) {
  const auto compiled = CompileRegex(Cat("^(?:", call.text(4), ")$"));
  if (absl::IsInvalidArgument(compiled.status())) {
    return ExecutionError(Cat("invalid regular expression in label_replace(): ", call.text(4)));
  }
  MR_TRY(compiled.status());
  const RE2& regex = **compiled;
  const RegexReplacement replacement(regex, call.text(2));
  const std::string& source = call.text(3);
  RegexGroups groups;
  return Relabel(std::move(call), [&](LabelsView labels, std::string& value) {
    if (!FindGroups(regex, LabelValue(labels, source), 0, groups)) return false;
    replacement.Append(groups, kMaxLabelValueBytes, value);
    return true;
  });
}

absl::StatusOr<VectorPtr> LabelJoin(FunctionCall call) {
  std::vector<std::string_view> sources;
  for (size_t i = 3; i < call.expr.operands.size(); ++i) {
    MR_TRY(CheckLabelName(call, "source", sources.emplace_back(call.text(i))));
  }
  const std::string_view separator = call.text(2);
  return Relabel(std::move(call), [&](LabelsView labels, std::string& value) {
    for (size_t i = 0; i < sources.size() && value.size() <= kMaxLabelValueBytes; ++i) {
      if (i != 0) value += separator;
      value += LabelValue(labels, sources[i]);
    }
    return true;
  });
}

absl::StatusOr<VectorPtr> SortSeries(FunctionCall call) {
  const bool by_label = call.name().starts_with("sort_by_label");
  const bool descends = call.name().ends_with("_desc");
  if (!by_label) {
    call.vector = MapRows(std::move(call.vector), [](VectorRow& row, WorkerContext&) {
      row.column.histograms.clear();
      return absl::OkStatus();
    });
  }
  if (call.scope.grid.count > 1) {
    WorkerContext(call.scope.evaluation)
        .annotations()
        .Add(Annotation::kSortInRangeQuery, call.expr.position);
    return std::move(call.vector);
  }
  MR_ASSIGN(TablePtr table, Collect(std::move(call.vector)));
  const auto goes_before = [&](const TableRow& a, const TableRow& b) {
    if (by_label) {
      const std::strong_ordering order = CompareByLabels(call, a.labels, b.labels);
      return descends ? std::is_gt(order) : std::is_lt(order);
    }
    const double x = a.column.values[0];
    const double y = b.column.values[0];
    return !std::isnan(x) && (descends ? Outranks<true>(x, y) : Outranks<false>(x, y));
  };
  MR_TRY(table->Sort(goes_before));
  return table;
}

}  // namespace millrace::promql
