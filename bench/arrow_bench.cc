// Record batches to series, and remote write to tables. bench/arrow_race.py runs this beside
// pyarrow and Polars; `arrow_bench --write-cases DIR` gives them its batches as Arrow files.

#include <algorithm>
#include <fstream>
#include <map>
#include <random>

#include <benchmark/benchmark.h>
#include <millrace/arrow.h>

#include "arrow/convert/cells.h"
#include "arrow/convert/metric_tables.h"
#include "arrow/ipc/c_data.h"
#include "arrow/ipc/ipc_writer.h"
#include "arrow/testing/c_batch.h"
#include "base/text.h"
#include "remote/testing/remote_v1.pb.h"
#include "wide_request.h"

namespace millrace {
namespace {

struct BatchCase {
  std::string_view encoding;
  std::string_view order;
  size_t series;
  size_t samples;

  std::string name() const { return Cat(encoding, "-", order, "-", series, "x", samples); }
};

std::vector<BatchCase> BatchCases() {
  std::vector<BatchCase> cases;
  for (const std::string_view order : {"adjacent", "interleaved", "shuffled"}) {
    for (const std::string_view encoding : {"dictionary", "utf8"}) {
      for (const auto& [series, samples] :
           {std::pair<size_t, size_t>{10, 1000}, {100, 100}, {1000, 100}, {5000, 20}}) {
        cases.push_back({encoding, order, series, samples});
      }
    }
  }
  return cases;
}

// Interleaved rows come a scrape at a time; shuffled ones have each scrape in a new order.
std::vector<arrow::CColumn> ColumnsOf(const BatchCase& shape) {
  std::mt19937_64 random(1);
  std::vector<size_t> series_of_row;
  arrow::IntegerCells times;
  arrow::IntegerCells values;
  for (size_t row = 0; row < shape.series * shape.samples; ++row) {
    const bool adjacent = shape.order == "adjacent";
    series_of_row.push_back(adjacent ? row / shape.samples : row % shape.series);
    times.emplace_back(1'700'000'000'000 +
                       15'000 * (adjacent ? row % shape.samples : row / shape.series));
    values.emplace_back(std::bit_cast<int64_t>(row * 0.5));
    if (shape.order == "shuffled" && (row + 1) % shape.series == 0) {
      std::shuffle(series_of_row.end() - shape.series, series_of_row.end(), random);
    }
  }
  std::vector<arrow::CColumn> columns = {arrow::FixedColumn("timestamp", "tsm:", 8, times),
                                         arrow::FixedColumn("value", "g", 8, values)};
  for (const auto& [name, distinct] : {std::pair<std::string, size_t>{"host", shape.series},
                                       {"datacenter", 5},
                                       {"env", 3},
                                       {"job", 2}}) {
    arrow::TextCells dictionary;
    for (size_t i = 0; i < distinct; ++i) dictionary.emplace_back(Cat(name, "-", i));
    arrow::IntegerCells indices;
    arrow::TextCells cells;
    for (const size_t series : series_of_row) {
      indices.emplace_back(series % distinct);
      cells.push_back(dictionary[series % distinct]);
    }
    columns.push_back(
        shape.encoding == "utf8"
            ? arrow::TextColumn(name, "u", cells)
            : arrow::DictionaryColumn(name, 'I', indices, arrow::TextColumn("", "u", dictionary)));
  }
  return columns;
}

void ToSeries(benchmark::State& state, const BatchCase& shape) {
  const arrow::CBatch batch(ColumnsOf(shape));
  for (auto _ : state) {
    const ArrowSeries series(batch.schema(), {&batch.array(), 1}, {.metric = "m"});
    MR_CHECK(series.size() == shape.series && series[0].values.size() == shape.samples);
  }
}

// An owned label vector for each row, grouped in an ordered map.
void ToSeriesRowByRow(benchmark::State& state, const BatchCase& shape) {
  const arrow::CBatch batch(ColumnsOf(shape));
  const arrow::ArrowField schema = *arrow::SchemaFromC(batch.schema());
  const arrow::ArrayView rows = *arrow::BatchFromC(schema, batch.array());
  using OwnedLabels = std::vector<std::pair<std::string, std::string>>;
  for (auto _ : state) {
    std::map<OwnedLabels, std::vector<std::pair<int64_t, double>>> series;
    for (size_t row = 0; row < rows.length; ++row) {
      OwnedLabels labels;
      labels.reserve(schema.children.size() - 1);
      labels.emplace_back("__name__", "m");
      for (size_t i = 2; i < schema.children.size(); ++i) {
        const arrow::ArrayView& column = rows.children[i];
        labels.emplace_back(schema.children[i].name,
                            schema.children[i].index
                                ? column.children[0].Utf8At(column.At<uint32_t>(row), 4)
                                : column.Utf8At(row, 4));
      }
      series[std::move(labels)].emplace_back(rows.children[0].At<int64_t>(row),
                                             rows.children[1].At<double>(row));
    }
    MR_CHECK(series.size() == shape.series);
  }
}

void WriteCase(const BatchCase& shape, std::string_view dir) {
  const arrow::CBatch batch(ColumnsOf(shape));
  const arrow::ArrowField schema = *arrow::SchemaFromC(batch.schema());
  const arrow::ArrayView rows = *arrow::BatchFromC(schema, batch.array());
  StringSink out;
  arrow::IpcWriter writer(out, arrow::IpcForm::kFile);
  MR_CHECK(writer.Start(schema, rows).ok() && writer.Write(rows).ok() && writer.Finish().ok());
  MR_CHECK(std::ofstream(Cat(dir, "/", shape.name(), ".arrow")) << out.bytes());
}

void ToTables(benchmark::State& state) {
  const std::string message = WideRequest();
  RemoteWriteConverter converter;
  for (auto _ : state) {
    MR_CHECK(converter
                 .Convert(message, RemoteWriteConverter::Protocol::kVersion1,
                          RemoteWriteConverter::Compression::kNone)
                 .tables.size() == kRequestMetrics);
  }
}

void InputTables(const std::string& message, oracle::WriteRequest& request,
                 arrow::MetricTables& tables) {
  MR_CHECK(request.ParseFromString(message));
  tables.Clear();
  std::vector<LabelView> labels;
  for (const oracle::Series& series : request.series()) {
    labels.clear();
    for (const oracle::Label& label : series.labels())
      labels.push_back({label.name(), label.value()});
    arrow::TableBuilder& builder = **tables.StartSeries(labels);
    for (const oracle::Sample& sample : series.samples()) {
      builder.AddFloat(sample.time(), ToBits(sample.value()));
    }
  }
  MR_CHECK(tables.Tables().size() == kRequestMetrics);
}

void ToTablesWithLibprotobuf(benchmark::State& state) {
  const std::string message = WideRequest();
  arrow::MetricTables tables;
  for (auto _ : state) {
    oracle::WriteRequest request;
    InputTables(message, request, tables);
  }
}

// The arena's first block is reused, and holds the whole message.
void ToTablesWithLibprotobufArena(benchmark::State& state) {
  const std::string message = WideRequest();
  arrow::MetricTables tables;
  std::vector<char> block(32 << 20);
  for (auto _ : state) {
    google::protobuf::Arena arena(block.data(), block.size());
    InputTables(message, *google::protobuf::Arena::CreateMessage<oracle::WriteRequest>(&arena),
                tables);
  }
}

BENCHMARK(ToTables);
BENCHMARK(ToTablesWithLibprotobuf);
BENCHMARK(ToTablesWithLibprotobufArena);

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  if (argc == 3 && argv[1] == std::string_view("--write-cases")) {
    for (const auto& shape : millrace::BatchCases()) millrace::WriteCase(shape, argv[2]);
    return 0;
  }
  for (const auto& shape : millrace::BatchCases()) {
    benchmark::RegisterBenchmark(("ToSeries/" + shape.name()).c_str(), millrace::ToSeries, shape);
    benchmark::RegisterBenchmark(("RowByRow/" + shape.name()).c_str(), millrace::ToSeriesRowByRow,
                                 shape);
  }
  benchmark::SetDefaultTimeUnit(benchmark::kMicrosecond);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
