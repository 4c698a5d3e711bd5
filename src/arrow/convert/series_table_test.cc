#include "arrow/convert/series_table.h"

#include <algorithm>
#include <numeric>

#include <millrace/arrow.h>

#include "arrow/ipc/c_data.h"
#include "arrow/testing/c_batch.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "remote/testing/read_client.h"

namespace millrace::arrow {
namespace {

// Not in order, and on both sides of __name__.
const std::vector<std::string> kRandomLabelNames = {"job", "Zone", "host", "a"};

struct PlainRow {
  std::optional<int64_t> time;
  std::optional<int64_t> value_bits;
  TextCells labels;
};

// A series' rows are adjacent, interleaved or shuffled, as in real tables.
std::vector<PlainRow> RandomRows(std::mt19937_64& random) {
  const TextCells pool = {std::nullopt,
                          "",
                          "a",
                          "aa",
                          "b",
                          "ab",
                          std::string("a\0", 2),
                          "é",
                          "fifteen-bytes-1",
                          "fifteen-bytes-2",
                          "sixteen-bytes-01",
                          "sixteen-bytes-02",
                          "a-value-of-some-length-1",
                          "a-value-of-some-length-2"};
  std::vector<TextCells> series(1 + random() % 12, TextCells(kRandomLabelNames.size()));
  const size_t choices = 2 + random() % (pool.size() - 1);
  const size_t first_choice = random() % (pool.size() - choices + 1);
  for (TextCells& labels : series) {
    for (auto& cell : labels) cell = pool[first_choice + random() % choices];
  }
  const size_t run = std::array{1, 1, 2, 9, 200}[random() % 5];
  const size_t stray_odds = std::array{1, 1, 10, 1000, 100'000}[random() % 5];
  const bool has_nulls = random() % 2 == 0;
  const bool times_rise = random() % 2 == 0;
  std::vector<PlainRow> rows(random() % 4 == 0 ? random() % 3 : random() % 1000);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = {times_rise ? i : random() % 300 - 150, AwkwardFloat(random),
               series[(random() % stray_odds == 0 ? random() : i / run) % series.size()]};
    if (has_nulls && random() % 20 == 0) rows[i].time.reset();
    if (has_nulls && random() % 20 == 0) rows[i].value_bits.reset();
  }
  return rows;
}

// The reference converter: a label vector for each row, grouped in an ordered map.
void AddRowByRow(std::span<const PlainRow> rows, storage::StoreContents& contents,
                 size_t& skipped) {
  for (const PlainRow& row : rows) {
    if (!row.time || !row.value_bits) {
      ++skipped;
      continue;
    }
    std::vector<LabelView> labels = {{kMetricNameLabel, "m"}};
    for (size_t i = 0; i < row.labels.size(); ++i) {
      if (!row.labels[i].value_or("").empty())
        labels.push_back({kRandomLabelNames[i], *row.labels[i]});
    }
    std::ranges::sort(labels);
    contents[Labels(labels)].samples[*row.time] = {static_cast<FloatBits>(*row.value_bits)};
  }
}

// The dictionary has each value twice, in its own order. A null is in the indices or the values.
CColumn RandomDictionary(const std::string& name, char index_format, const std::string& format,
                         const TextCells& cells, std::mt19937_64& random) {
  const std::set<std::optional<std::string>> distinct(cells.begin(), cells.end());
  TextCells values(distinct.begin(), distinct.end());
  std::ranges::shuffle(values, random);
  IntegerCells indices;
  for (const auto& cell : cells) {
    const size_t copy = random() % 50 == 0 ? values.size() : 0;
    indices.emplace_back(std::ranges::find(values, cell) - values.begin() + copy);
    if (!cell && random() % 8 != 0) indices.back().reset();
  }
  TextCells stored = {"hidden"};
  for (int copy = 0; copy < 2; ++copy) stored.insert(stored.end(), values.begin(), values.end());
  return DictionaryColumn(name, index_format, indices, TextColumn("", format, stored).Skipping(1));
}

// `shape` decides the schema. Both the batch and its columns are slices.
void AddRandomBatch(std::vector<PlainRow> rows, uint64_t shape, std::mt19937_64& random,
                    std::deque<CBatch>& batches) {
  const size_t column_offset = random() % 11;
  const size_t batch_offset = random() % 11;
  rows.insert(rows.begin(), column_offset + batch_offset,
              {1, 1, TextCells(kRandomLabelNames.size(), "hidden")});
  IntegerCells times;
  IntegerCells values;
  for (const PlainRow& row : rows) {
    times.push_back(row.time);
    values.push_back(row.value_bits);
  }
  std::vector<CColumn> columns = {FixedColumn("timestamp", "tsm:", 8, times),
                                  FixedColumn("value", "g", 8, values)};
  std::mt19937_64 schema(shape);
  for (size_t i = 0; i < kRandomLabelNames.size(); ++i) {
    TextCells cells;
    for (const PlainRow& row : rows) cells.push_back(row.labels[i]);
    const std::string format = std::array{"u", "U", "vu"}[schema() % 3];
    const std::string& name = kRandomLabelNames[i];
    columns.push_back(schema() % 2 == 0 ? TextColumn(name, format, cells)
                                        : RandomDictionary(name, "cCsSiIlL"[schema() % 8], format,
                                                           cells, random));
  }
  for (CColumn& column : columns) column = std::move(column).Skipping(column_offset);
  batches.emplace_back(std::move(columns), batch_offset);
}

TEST(SeriesTable, AgreesWithARowByRowConverterAlsoWhenEveryHashCollides) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    storage::StoreContents expected;
    size_t skipped = 0;
    std::deque<CBatch> batches;
    for (size_t count = 1 + random() % 3; count > 0; --count) {
      const std::vector<PlainRow> rows = RandomRows(random);
      AddRowByRow(rows, expected, skipped);
      AddRandomBatch(rows, seed, random, batches);
    }
    const ArrowField schema = Must(SchemaFromC(batches[0].schema()));
    std::vector<ArrayView> views;
    views.reserve(batches.size());
    for (const CBatch& batch : batches) views.push_back(Must(BatchFromC(schema, batch.array())));
    for (const HashBits bits : {HashBits::kAll, HashBits::kNone}) {
      const auto table =
          Must(SeriesTable::Build(Must(TableLayout::Of(schema, {.metric = "m"})), views, bits));
      ASSERT_EQ(Must(storage::ReadContents(*table)), expected);
      ASSERT_EQ(table->size(), expected.size());
      ASSERT_EQ(table->skipped_rows(), skipped);
    }
  }
}

TEST(SeriesTable, ManyShuffledSeriesComeOutInOrder) {
  constexpr size_t kSeries = 700;
  constexpr size_t kRounds = 5;
  std::mt19937_64 random(1);
  TextCells hosts;
  for (size_t i = 0; i < kSeries; ++i)
    hosts.emplace_back(Cat("host-", i % 3 == 0 ? "with-a-long-name-" : "", i * 7919 % 1000));
  TextCells cells;
  IntegerCells indices;
  IntegerCells times;
  std::vector<int64_t> order(kSeries);
  std::iota(order.begin(), order.end(), 0);
  for (size_t round = 0; round < kRounds; ++round) {
    std::ranges::shuffle(order, random);
    for (const int64_t index : order) {
      cells.push_back(hosts[index]);
      indices.emplace_back(index);
      times.emplace_back(index * 10 + round);
    }
  }
  const auto convert = [&](CColumn host) {
    const CBatch batch({FixedColumn("timestamp", "tsm:", 8, times),
                        FixedColumn("value", "l", 8, times), std::move(host)});
    return ArrowSeries(batch.schema(), {&batch.array(), 1}, {"m"});
  };
  const auto encoded = [&] {
    return DictionaryColumn("h", 'i', indices, TextColumn("", "u", hosts));
  };
  for (const ArrowSeries& series : {convert(TextColumn("h", "u", cells)), convert(encoded())}) {
    ASSERT_EQ(series.size(), kSeries);
    for (size_t i = 0; i < kSeries; ++i) {
      ASSERT_TRUE(i == 0 || series[i - 1].labels[1].value < series[i].labels[1].value);
      ASSERT_EQ(series[i].times_ms.size(), kRounds);
      for (const int64_t time : series[i].times_ms)
        ASSERT_EQ(series[i].labels[1].value, *hosts[time / 10]);
    }
  }
  indices[indices.size() - 200] = kSeries + 1;
  EXPECT_THROW(convert(encoded()), std::invalid_argument);
}

// Small dictionaries make the cache dense, and large ones do not.
TEST(SeriesTable, TellsShuffledIndicesApartAcrossBatchesWithAndWithoutNulls) {
  constexpr int64_t kRows = 2000;
  for (const int64_t size : {5, 500}) {
    std::mt19937_64 random(1);
    TextCells values;
    for (int64_t i = 0; i < size; ++i) values.emplace_back(Cat(i));
    std::vector<PlainRow> rows;
    std::deque<CBatch> batches;
    // Each uses the five highest indices. Its last quarter is in order.
    const auto add_batch = [&](bool has_nulls, bool has_bad_index) {
      IntegerCells times;
      std::array<IntegerCells, 2> indices;
      for (int64_t row = 0; row < kRows; ++row) {
        times.emplace_back(rows.size());
        rows.push_back({times.back(), times.back(), {}});
        for (IntegerCells& column : indices) {
          const int64_t index = size - 1 - (row < kRows * 3 / 4 ? random() : row) % 5;
          const bool is_null = has_nulls && random() % 6 == 0;
          column.push_back(is_null ? std::nullopt : std::optional(index));
          rows.back().labels.push_back(is_null ? std::nullopt : values[index]);
        }
      }
      if (has_bad_index) indices[0][kRows / 2] = size;  // As a digit, it would carry.
      if (has_bad_index) indices[1][kRows / 2] = size - 2;
      const CColumn texts = TextColumn("", "u", values);
      batches.emplace_back(std::vector{
          FixedColumn("timestamp", "tsm:", 8, times), FixedColumn("value", "g", 8, times),
          DictionaryColumn(kRandomLabelNames[0], 's', indices[0], texts),
          DictionaryColumn(kRandomLabelNames[1], 'L', indices[1], texts)});
    };
    const auto build = [&] {
      const ArrowField schema = Must(SchemaFromC(batches[0].schema()));
      std::vector<ArrayView> views;
      for (const CBatch& batch : batches) {
        ArrayView& view = views.emplace_back(Must(BatchFromC(schema, batch.array())));
        view.children[2].children[0].dictionary_version = 1;
        view.children[3].children[0].dictionary_version = 1;
      }
      return SeriesTable::Build(Must(TableLayout::Of(schema, {.metric = "m"})), views);
    };
    for (const bool has_nulls : {false, false, true, false}) add_batch(has_nulls, false);
    storage::StoreContents expected;
    size_t skipped = 0;
    AddRowByRow(rows, expected, skipped);
    EXPECT_EQ(Must(storage::ReadContents(*Must(build()))), expected);
    add_batch(false, /*has_bad_index=*/true);
    EXPECT_THAT(build(), FailsWith(absl::StatusCode::kInvalidArgument, "has the index"));
  }
}

CColumn OneTime() { return FixedColumn("timestamp", "tsm:", 8, {1}); }
CColumn OneValue() { return FixedColumn("value", "l", 8, {2}); }

ArrowSeries SeriesOfColumns(std::vector<CColumn> columns, const ArrowColumnNames& names = {"m"}) {
  const CBatch batch(std::move(columns));
  return {batch.schema(), {&batch.array(), 1}, names};
}

TEST(ArrowSeries, MakesTextOfNumbersAndBooleans) {
  const std::pair<CColumn, std::string_view> cases[] = {
      {FixedColumn("x", "c", 1, {-128}), "-128"},
      {FixedColumn("x", "L", 8, {-1}), "18446744073709551615"},
      {FixedColumn("x", "b", 1, {1}), "true"},
      {FixedColumn("x", "g", 8, {ToBits(1e6)}), "1000000"},
      {FixedColumn("x", "g", 8, {ToBits(INFINITY)}), "+Inf"},
      {FixedColumn("x", "f", 4, {std::bit_cast<int32_t>(0.1F)}), "0.1"},
      {FixedColumn("x", "e", 2, {0xbe00}), "-1.5"},
      {FixedColumn("x", "d:9,3,32", 4, {-50}), "-0.050"},
      {FixedColumn("x", "d:18,-2,64", 8, {7}), "700"},
      {DictionaryColumn("x", 'c', {1}, FixedColumn("", "s", 2, {200, 404})), "404"},
  };
  for (const auto& [column, text] : cases) {
    const ArrowSeries series = SeriesOfColumns({OneTime(), OneValue(), column});
    EXPECT_EQ(series[0].labels[1].value, text);
  }
}

TEST(ArrowSeries, RoundsTimesOfAnyUnitDownToMilliseconds) {
  const std::tuple<const char*, size_t, int64_t, int64_t> cases[] = {
      {"tss:", 8, -3, -3000},      {"tsm:Asia/Tokyo", 8, 5, 5}, {"tsu:", 8, -1, -1},
      {"tsn:", 8, 2999999, 2},     {"tdD", 4, -1, -kDayMs},     {"tdm", 8, kDayMs, kDayMs},
      {"l", 8, kMinTime, kMinTime}};
  for (const auto& [format, width, ticks, ms] : cases) {
    const ArrowSeries series =
        SeriesOfColumns({FixedColumn("greptime_timestamp", format, width, {ticks}), OneValue()});
    EXPECT_EQ(series[0].times_ms[0], ms) << format;
    EXPECT_EQ(series[0].values[0], 2);
  }
}

TEST(ArrowSeries, TakesTheGivenMetricOnlyWhereTheColumnNamesNone) {
  const ArrowSeries series =
      SeriesOfColumns({FixedColumn("at", "l", 8, {1, 2, 3}), FixedColumn("n", "l", 8, {1, 2, 3}),
                       TextColumn("__name__", "u", {"up", std::nullopt, "given"})},
                      {.metric = "given", .time = "at", .value = "n"});
  ASSERT_EQ(series.size(), 2U);
  EXPECT_EQ(series[0].labels[0].value, "given");
  EXPECT_THAT(series[0].times_ms, testing::ElementsAre(2, 3));
  EXPECT_EQ(series[1].labels[0].value, "up");
}

TEST(ArrowSeries, NamesWhatIsWrongWithABatch) {
  const CColumn label = TextColumn("x", "u", {"a"});
  const std::pair<std::vector<CColumn>, std::string> cases[] = {
      {{OneTime(), OneValue(), FixedColumn("x", "w:8", 8, {1})},
       "column \"x\" has the type fixed_size_binary"},
      {{OneTime(), TextColumn("value", "u", {"1"})}, "column \"value\" has the type utf8"},
      {{FixedColumn("timestamp", "g", 8, {1}), OneValue()}, "type float64"},
      {{FixedColumn("timestamp", "tss:", 8, {kMaxTime}), OneValue()}, "out of the range"},
      {{OneTime(), label}, "no column is named \"value\""},
      {{OneTime(), OneValue(), label, label}, "two columns hold the label \"x\""},
      {{OneTime(), OneValue(), TextColumn("x", "u", {"\xff"})}, "\"x\" has invalid UTF-8"},
      {{OneTime(), OneValue(), TextColumn("x", "u", {})}, "does not have the columns"},
      {{OneTime(), OneValue(), DictionaryColumn("x", 'c', {-1}, label)}, "has the index -1"},
  };
  for (const auto& one : cases) {
    EXPECT_THAT([&] { SeriesOfColumns(one.first); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(one.second)));
  }
}

TEST(ArrowSeries, EncodesBothFormsOfRemoteReadReply) {
  const ArrowSeries series = SeriesOfColumns({FixedColumn("Timestamp", "l", 8, {20, 10, 10}),
                                              FixedColumn("VALUE", "l", 8, {3, 2, 1}),
                                              TextColumn("job", "u", {"a", "b", "a"})});
  storage::ModelStore expected;
  expected[R"(m{job="a"})"].samples = {{10, storage::FloatSample(1)},
                                       {20, storage::FloatSample(3)}};
  expected[R"(m{job="b"})"].samples = {{10, storage::FloatSample(2)}};
  using enum ArrowSeries::ReplyForm;
  EXPECT_EQ(remote::ParseSamplesReply(series.EncodeReadReply(kSamples)).at(0), expected.contents);
  EXPECT_EQ(
      remote::ContentsOfFrames(remote::ParseStreamedReply(series.EncodeReadReply(kStreamedChunks))),
      expected.contents);
}

}  // namespace
}  // namespace millrace::arrow
