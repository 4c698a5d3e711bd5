#include <millrace/arrow.h>

#include <algorithm>
#include <stdexcept>

#include "arrow/convert/column_plan.h"
#include "arrow/convert/metric_tables.h"
#include "arrow/convert/series_table.h"
#include "arrow/ipc/c_data.h"
#include "remote/read/read_handler.h"
#include "remote/write/write_decoder.h"

namespace millrace {
namespace {

void ThrowIfFailed(const absl::Status& status) {
  if (!status.ok()) throw std::invalid_argument(std::string(status.message()));
}

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  ThrowIfFailed(result.status());
  return *std::move(result);
}

// Answers every selection with a copy of itself, which has all the series of one borrowed set.
class SetQueryable final : public storage::Queryable, public storage::SeriesSet {
 public:
  explicit SetQueryable(const storage::SeriesSet& series) : series_(series) {}

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher>, TimeRange, const storage::ReadContext&) const override {
    return std::make_unique<SetQueryable>(series_);
  }
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& /*context*/) const override {
    return std::vector<MetricMetadata>();
  }
  size_t size() const override { return series_.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return series_.NewIterator();
  }

 private:
  const storage::SeriesSet& series_;
};

}  // namespace

struct ArrowSeries::State {
  std::unique_ptr<arrow::SeriesTable> table;
  Buffer<Label> labels;
  Buffer<size_t> label_starts;
};

ArrowSeries::ArrowSeries(const ArrowSchema& schema, std::span<const ArrowArray> batches,
                         const ArrowColumnNames& names) {
  const arrow::ArrowField fields = ValueOrThrow(arrow::SchemaFromC(schema));
  arrow::TableLayout layout = ValueOrThrow(arrow::TableLayout::Of(
      fields, {.metric = names.metric, .time_column = names.time, .value_column = names.value}));
  std::vector<arrow::ArrayView> views;
  views.reserve(batches.size());
  for (const ArrowArray& batch : batches)
    views.push_back(ValueOrThrow(arrow::BatchFromC(fields, batch)));
  const auto first = std::ranges::find_if(views, [](const auto& view) { return view.length > 0; });
  if (first != views.end()) arrow::LeaveOutRowNumbers(fields, *first, layout);

  const size_t max_labels = layout.labels.size();
  auto state = std::make_shared<State>();
  state->table = ValueOrThrow(arrow::SeriesTable::Build(std::move(layout), views));
  const size_t count = state->table->size();
  state->label_starts.push_back(0);
  for (size_t i = 0; i < count; ++i) {
    Label* next = state->labels.Room(max_labels);
    state->table->ForEachLabel(i, [&next](std::string_view name, std::string_view value) {
      *next++ = {name, value};
    });
    state->labels.SetEnd(next);
    if (i == 0) state->labels.reserve(state->labels.size() * count + max_labels);
    state->label_starts.push_back(state->labels.size());
  }
  state_ = std::move(state);
}

size_t ArrowSeries::size() const { return state_->table->size(); }
size_t ArrowSeries::skipped_rows() const { return state_->table->skipped_rows(); }

ArrowSeries::Series ArrowSeries::operator[](size_t index) const {
  const storage::SampleBatchView samples = state_->table->samples(index);
  const Label* const labels = state_->labels.data();
  return {{labels + state_->label_starts[index], labels + state_->label_starts[index + 1]},
          samples.times,
          {reinterpret_cast<const double*>(samples.values.data()), samples.size()}};
}

std::string ArrowSeries::EncodeReadReply(ReplyForm form) const {
  const remote::ReadRequest request = {
      {remote::ReadQuery()},
      form == ReplyForm::kSamples ? remote::ReadForm::kSamples : remote::ReadForm::kStreamedChunks};
  InlineExecutor worker_pool;
  std::string body;
  ThrowIfFailed(remote::AnswerRead(SetQueryable(*state_->table), request, {.max_samples = 0}, {},
                                   worker_pool, [&body](std::string_view bytes) {
                                     body += bytes;
                                     return absl::OkStatus();
                                   }));
  return body;
}

ArrowTable::ArrowTable(ArrowTable&& other) noexcept { *this = std::move(other); }

ArrowTable& ArrowTable::operator=(ArrowTable&& other) noexcept {
  metric.swap(other.metric);
  std::swap(schema, other.schema);
  std::swap(batch, other.batch);
  return *this;
}

ArrowTable::~ArrowTable() {
  if (schema.release != nullptr) schema.release(&schema);
  if (batch.release != nullptr) batch.release(&batch);
}

struct RemoteWriteConverter::State {
  remote::WriteDecoder decoder{remote::WriteLimits()};
  arrow::MetricTables tables;
};

RemoteWriteConverter::RemoteWriteConverter() : state_(std::make_unique<State>()) {}
RemoteWriteConverter::~RemoteWriteConverter() = default;

RemoteWriteConverter::Result RemoteWriteConverter::Convert(std::string_view body, Protocol protocol,
                                                           Compression compression) {
  const remote::WriteProtocol version = protocol == Protocol::kVersion1
                                            ? remote::WriteProtocol::kVersion1
                                            : remote::WriteProtocol::kVersion2;
  const remote::BodyEncoding encoding = compression == Compression::kSnappy
                                            ? remote::BodyEncoding::kSnappy
                                            : remote::BodyEncoding::kZstd;
  remote::WriteDecoder& decoder = state_->decoder;
  decoder.Trim();
  storage::WriteBatch& batch =
      *ValueOrThrow(compression == Compression::kNone ? decoder.DecodeMessage(body, version)
                                                      : decoder.Decode(body, encoding, version));
  state_->tables.Clear();
  ThrowIfFailed(state_->tables.Add(batch));
  return {state_->tables.Tables(),
          batch.rejections.total() == 0 ? "" : batch.rejections.Describe()};
}

}  // namespace millrace
