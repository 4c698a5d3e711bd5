#include <millrace/arrow.h>

#include "arrow/convert/sample_reader.h"
#include "arrow/ipc/c_data.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "remote/testing/remote_v1.pb.h"

namespace millrace::arrow {
namespace {

using SentLabels = std::vector<std::pair<std::string, std::string>>;

oracle::Series& AddSent(oracle::WriteRequest& request, const SentLabels& labels,
                        const std::vector<int64_t>& times) {
  oracle::Series& series = *request.add_series();
  for (const auto& [name, value] : labels) {
    oracle::Label& label = *series.add_labels();
    label.set_name(name);
    label.set_value(value);
  }
  for (const int64_t time : times) {
    oracle::Sample& sample = *series.add_samples();
    sample.set_time(time);
    sample.set_value(10 * time);
  }
  return series;
}

RemoteWriteConverter::Result ConvertSent(RemoteWriteConverter& converter,
                                         const oracle::WriteRequest& request) {
  return converter.Convert(request.SerializeAsString(), RemoteWriteConverter::Protocol::kVersion1,
                           RemoteWriteConverter::Compression::kNone);
}

// A line for each column, with "-" for null, and a histogram's sum.
std::string ShowTable(const ArrowTable& table) {
  const ArrowField schema = Must(SchemaFromC(table.schema));
  const ArrayView batch = Must(BatchFromC(schema, table.batch));
  std::string shown = table.metric;
  std::string scratch;
  for (size_t i = 0; i < schema.children.size(); ++i) {
    const ArrowField& field = schema.children[i];
    const ArrayView& array = batch.children[i];
    shown += Cat("\n", field.name);
    for (size_t row = 0; row < batch.length; ++row) {
      if (!array.IsValid(row)) {
        shown += " -";
      } else if (field.index) {
        shown += Cat(" ", CellText(field.type, array.children[0],
                                   array.IntegerAt(row, *field.index), scratch));
      } else if (field.type.kind == ArrowKind::kStruct) {
        shown += Cat(" ", array.children[3].At<double>(row));
      } else {
        shown += field.type == kArrowDouble ? Cat(" ", array.At<double>(row))
                                            : Cat(" ", array.At<int64_t>(row));
      }
    }
  }
  return shown;
}

TEST(RemoteWriteConverter, MakesATableForEachMetricWithNullsWhereASeriesLacksALabel) {
  oracle::WriteRequest request;
  AddSent(request, {{"job", "a"}, {"__name__", "up"}}, {1, 2});
  AddSent(request, {{"__name__", "load"}, {"value", "x"}}, {3});
  AddSent(request, {{"__name__", "up"}, {"job", ""}, {"env", "p"}}, {4});
  oracle::Histogram& histogram = *AddSent(request, {{"__name__", "load"}}, {}).add_histograms();
  histogram.set_time(5);
  histogram.set_sum(1.5);

  RemoteWriteConverter converter;
  const auto [tables, rejections] = ConvertSent(converter, request);
  ASSERT_EQ(tables.size(), 2U);
  EXPECT_EQ(ShowTable(tables[0]),
            "load\ntimestamp 3 5\nvalue 30 -\nhistogram - 1.5\nlabel:value x -");
  EXPECT_EQ(ShowTable(tables[1]), "up\ntimestamp 1 2 4\nvalue 10 20 40\nenv - - p\njob a a -");
  EXPECT_EQ(rejections, "");

  request.Clear();
  AddSent(request, {{"__name__", "load"}, {"env", "q"}}, {6});
  const auto next = ConvertSent(converter, request);
  ASSERT_EQ(next.tables.size(), 1U);
  EXPECT_EQ(ShowTable(next.tables[0]), "load\ntimestamp 6\nvalue 60\nenv q");
}

TEST(RemoteWriteConverter, LeavesOutASeriesThatBreaksAWriteRule) {
  const std::pair<SentLabels, std::string> cases[] = {
      {{{"job", "a"}}, "no metric name"},
      {{{"__name__", "up"}, {"job", "a"}, {"job", "b"}}, "\"job\" is repeated"},
      {{{"__name__", "up"}, {"__name__", "up"}}, "\"__name__\" is repeated"},
      {{{"__name__", "up"}, {"", "a"}}, "name is empty"},
      {{{"__name__", "up"}, {"job", "long enough\xff"}}, "invalid UTF-8"},
      {{{"__name__", "\xff"}}, "invalid UTF-8"},
  };
  RemoteWriteConverter converter;
  for (const auto& [labels, cause] : cases) {
    oracle::WriteRequest request;
    AddSent(request, {{"__name__", "up"}, {"job", "z"}}, {1});
    AddSent(request, labels, {2});
    AddSent(request, {{"__name__", "up"}}, {3});
    const auto [tables, rejections] = ConvertSent(converter, request);
    ASSERT_EQ(tables.size(), 1U);
    EXPECT_EQ(ShowTable(tables[0]), "up\ntimestamp 1 3\nvalue 10 30\njob z -");
    EXPECT_THAT(rejections, testing::HasSubstr(cause));
  }
  EXPECT_THROW(converter.Convert("\xff\xff"), std::invalid_argument);
}

TEST(RemoteWriteConverter, WidensIndicesWithTheDictionary) {
  for (const auto& [count, format] : {std::pair{127, "c"}, {128, "s"}, {32768, "i"}}) {
    oracle::WriteRequest request;
    for (int i = 0; i < count; ++i) AddSent(request, {{"__name__", "m"}, {"i", Cat(i)}}, {i});
    RemoteWriteConverter converter;
    const auto result = ConvertSent(converter, request);
    const ArrowTable& table = result.tables.at(0);
    EXPECT_STREQ(table.schema.children[2]->format, format);
    const ArrowSeries series(table.schema, {&table.batch, 1}, {table.metric});
    ASSERT_EQ(series.size(), static_cast<size_t>(count));
    for (int i = 0; i < count; ++i)
      ASSERT_EQ(series[i].labels[1].value, Cat(series[i].times_ms[0]));
  }
}

TEST(RemoteWriteConverter, KeepsAColumnThatWasMovedOutAliveAfterItsTable) {
  oracle::WriteRequest request;
  AddSent(request, {{"__name__", "up"}}, {7});
  RemoteWriteConverter converter;
  ArrowArray column;
  {
    const auto result = ConvertSent(converter, request);
    column = *result.tables[0].batch.children[0];
    result.tables[0].batch.children[0]->release = nullptr;
  }
  EXPECT_EQ(*static_cast<const int64_t*>(column.buffers[1]), 7);
  column.release(&column);
  EXPECT_EQ(column.release, nullptr);
}

}  // namespace
}  // namespace millrace::arrow
