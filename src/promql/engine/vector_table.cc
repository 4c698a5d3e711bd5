#include "promql/engine/vector_table.h"

#include <algorithm>
#include <numeric>

#include <absl/container/flat_hash_map.h>

#include "base/sort.h"
#include "base/text.h"
#include "promql/engine/label_sets.h"

namespace millrace::promql {
namespace {

constexpr size_t kWorkOfIndexing = 64;

absl::Status SameLabelsError() {
  return ExecutionError("vector cannot contain metrics with the same labelset");
}

class TableReader final : public VectorReader {
 public:
  explicit TableReader(const VectorTable& table) : table_(table) {}

  absl::Status Read(size_t index, VectorRow& row) override {
    const TableRow& held = table_.rows()[index];
    row.labels = held.labels.view();
    row.drops_name = held.drops_name;
    row.column = held.column;
    row.constant_run = {};
    return absl::OkStatus();
  }

 private:
  const VectorTable& table_;
};

class TableMorsel final : public MorselConsumer {
 public:
  explicit TableMorsel(VectorTable& merged) : merged_(merged), morsel_(merged.scope()) {}

  absl::Status Add(size_t /*index*/, VectorRow& row, WorkerContext& /*worker*/) override {
    return morsel_.Add(row.labels, row.drops_name, std::exchange(row.column, {}));
  }

  absl::Status Commit(WorkerContext& /*worker*/) override {
    if (merged_.rows().empty()) merged_.rows().swap(morsel_.rows());
    std::ranges::move(morsel_.rows(), std::back_inserter(merged_.rows()));
    return absl::OkStatus();
  }

 private:
  VectorTable& merged_;
  VectorTable morsel_;
};

// The result may point into `space`, and so may `labels`.
LabelsView WithoutMetadata(LabelsView labels, std::vector<LabelView>& space) {
  while (!labels.empty() && IsMetadataLabel(labels.front().name)) labels = labels.subspan(1);
  // Few names sort before those of the metadata, so this is nearly always the end.
  if (labels.empty() || labels.front().name[0] > '_') return labels;
  std::vector<LabelView> kept(labels.begin(), labels.end());
  std::erase_if(kept, [](const LabelView& label) { return IsMetadataLabel(label.name); });
  return space = std::move(kept);
}

// Keeps `known` as RangeDependence::dropped_metadata describes it.
void NoteMetadata(LabelsView labels, std::atomic<size_t>& known) {
  size_t hash = 0;
  for (const LabelView& label : labels) {
    if (label.name[0] > '_') break;
    if (IsMetadataLabel(label.name)) hash = absl::HashOf(hash, label.name, label.value);
  }
  hash |= 2;  // Neither kNoRow nor kSeveral.
  size_t before = known;
  if (before == RangeDependence::kNoRow && known.compare_exchange_strong(before, hash)) return;
  if (before != hash && before != RangeDependence::kSeveral) known = RangeDependence::kSeveral;
}

absl::Status MergeRow(const TableRow& from, TableRow& into) {
  for (size_t step = 0; step < from.column.size(); ++step) {
    if (!from.column.has(step)) continue;
    if (into.column.has(step)) return SameLabelsError();
    into.column.CopyStep(step, from.column, step);
  }
  return into.reservation.Add(from.column.SampleCount(), from.column.histogram_bytes());
}

}  // namespace

absl::Status VectorTable::Add(Labels labels, bool drops_name, StepColumn column) {
  MR_TRY(scope().evaluation.CheckDeadlineIfLong(column.size()));
  if (!column.HasHistograms()) column.histograms = {};
  const uint64_t samples = column.SampleCount();
  if (samples == 0) return absl::OkStatus();
  Reservation reservation(scope().evaluation);
  // The list of rows grows by doubling.
  MR_TRY(
      reservation.Add(samples, 2 * sizeof(TableRow) + LabelsBytes(labels.view()) + column.bytes()));
  rows_.push_back({std::move(labels), drops_name, std::move(column), std::move(reservation)});
  return absl::OkStatus();
}

absl::Status VectorTable::MergeEqualLabels() {
  if (size() < 2) return absl::OkStatus();
  WorkerContext worker(scope().evaluation);
  MemoryReservation reservation = worker.evaluation().NewReservation();
  MR_TRY(reservation.Grow(IndexBytes(sizeof(size_t))));
  absl::flat_hash_map<std::string, size_t> places;
  places.reserve(rows_.size());
  std::vector<TableRow> merged;
  merged.reserve(rows_.size());
  for (TableRow& next : rows_) {
    MR_TRY(worker.Progress(kWorkOfIndexing + steps()));
    TableRow row = std::move(next);
    const auto [place, is_new] = places.try_emplace(LabelsKey(row.labels.view()), merged.size());
    if (is_new) {
      merged.push_back(std::move(row));
    } else {
      MR_TRY(MergeRow(row, merged[place->second]));
    }
  }
  rows_ = std::move(merged);
  return absl::OkStatus();
}

absl::Status VectorTable::Sort(
    absl::FunctionRef<bool(const TableRow&, const TableRow&)> goes_before) {
  std::vector<size_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  const auto less = [&](size_t a, size_t b) {
    return a < b ? !goes_before(rows_[b], rows_[a]) : goes_before(rows_[a], rows_[b]);
  };
  MR_TRY(SortInPieces(std::span(order), less, [&] { return scope().evaluation.CheckDeadline(); }));
  std::vector<TableRow> sorted;
  sorted.reserve(size());
  for (const size_t row : order) sorted.push_back(std::move(rows_[row]));
  rows_ = std::move(sorted);
  return absl::OkStatus();
}

size_t VectorTable::IndexBytes(size_t entry_bytes) const {
  // Up to half of the slots are empty.
  size_t bytes = 2 * size() * (sizeof(std::string) + entry_bytes);
  for (const TableRow& row : rows_) bytes += KeyBytes(row.labels.view());
  return bytes;
}

absl::StatusOr<bool> VectorTable::IsDistinctWithoutMetadata() const {
  if (size() < 2) return true;
  WorkerContext worker(scope().evaluation);
  DistinctnessCheck check(size());
  for (const TableRow& row : rows_) {
    MR_TRY(worker.Progress(kWorkOfIndexing));
    check.Add(row.labels.view());
  }
  return check.AllDistinct(worker.evaluation());
}

std::unique_ptr<VectorReader> VectorTable::NewReader(WorkerContext& /*worker*/) const {
  return std::make_unique<TableReader>(*this);
}

absl::StatusOr<TablePtr> Collect(VectorPtr stream) {
  if (dynamic_cast<VectorTable*>(stream.get()) != nullptr) {
    return TablePtr(static_cast<VectorTable*>(stream.release()));
  }
  auto table = std::make_unique<VectorTable>(stream->scope());
  MR_TRY(ScanInMorsels(*stream, [&] { return std::make_unique<TableMorsel>(*table); }));
  return table;
}

absl::StatusOr<VectorPtr> DropMetadata(VectorPtr input, OnEqualLabels on_equal, TextRange call) {
  if (input->scope().evaluation.features().delayed_name_removal) {
    return MapLabels(std::move(input), [](VectorRow& row, WorkerContext&) {
      row.drops_name = true;
      return absl::OkStatus();
    });
  }
  MR_ASSIGN(const bool stays_distinct, input->IsDistinctWithoutMetadata());
  RangeDependence* const dependence = input->scope().evaluation.options().dependence;
  std::atomic<size_t>* const known = dependence != nullptr && on_equal == OnEqualLabels::kFail
                                         ? &dependence->dropped_metadata[call.begin]
                                         : nullptr;
  VectorPtr output = MapLabels(std::move(input), [known](VectorRow& row, WorkerContext&) {
    if (known != nullptr && row.column.HasSamples()) NoteMetadata(row.labels, *known);
    row.labels = WithoutMetadata(row.labels, row.label_space);
    return absl::OkStatus();
  });
  if (stays_distinct) return output;
  MR_ASSIGN(TablePtr table, Collect(std::move(output)));
  const size_t rows = table->size();
  MR_TRY(table->MergeEqualLabels());
  if (on_equal == OnEqualLabels::kFail && table->size() != rows) return SameLabelsError();
  return table;
}

absl::Status DropMarkedMetadata(VectorTable& table) {
  std::vector<LabelView> space;
  for (TableRow& row : table.rows()) {
    if (row.drops_name) row.labels = Labels(WithoutMetadata(row.labels.view(), space));
  }
  return table.MergeEqualLabels();
}

void DistinctnessCheck::Add(LabelsView labels) {
  size_t hash = 0;
  for (const LabelView& label : labels) {
    if (!IsMetadataLabel(label.name))
      hash = absl::HashOf(hash, ToAbsl(label.name), ToAbsl(label.value));
  }
  hashes_.push_back(hash);
}

absl::StatusOr<bool> DistinctnessCheck::AllDistinct(const Evaluation& evaluation) {
  MR_TRY(SortInPieces(std::span(hashes_), std::less(), [&] { return evaluation.CheckDeadline(); }));
  return std::ranges::adjacent_find(hashes_) == hashes_.end();
}

}  // namespace millrace::promql
