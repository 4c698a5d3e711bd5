#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "formats/testing/text_import.h"
#include "formats/text/number_text.h"
#include "formats/text_formats.h"

namespace millrace::formats {
namespace {

absl::StatusOr<std::string> ExportedText(storage::ExportWriter write,
                                         const storage::ModelStore& store, bool lossy = false) {
  StringSink out;
  const absl::Status status =
      write({*Must(store.Select({}, {}, {})), Must(store.ReadMetadata({})), {}, lossy}, out);
  EXPECT_TRUE(status.ok() || out.bytes().empty());
  MR_TRY(status);
  return out.bytes();
}

storage::ModelStore AwkwardStore(std::mt19937_64& random) {
  const std::vector<std::string> pieces = {
      "a", "'", "=", "-", "1", " ", "\t",     "\r",    "\n",        "\"",      "\\",
      ",", ";", "#", "}", "é", "n", "label:", "VALUE", "timestamp", "__NAME__"};
  const auto text = [&] {
    std::string joined;
    for (size_t n = 1 + random() % 3; n > 0; --n) joined += pieces[random() % pieces.size()];
    return joined;
  };
  const std::vector<FloatBits> special = {ToBits(-0.0),       ToBits(HUGE_VAL),  ToBits(-HUGE_VAL),
                                          ToBits(1e15),       ToBits(1.234),     0x7ff8000000000001,
                                          0x7ff8000000000000, 0xfff8000000000000};
  storage::ModelStore store;
  for (int i = 0; i < 8; ++i) {
    const std::array<std::string, 3> texts = {text(), text(), text()};
    std::vector<LabelView> labels = {{kMetricNameLabel, texts[0]}, {texts[1], texts[2]}};
    std::ranges::sort(labels);
    for (int n = 0; n < 10; ++n) {
      const FloatBits any = random();
      const auto time = static_cast<Timestamp>(random() % 300'000'000'000'000) - 60'000'000'000'000;
      store.contents[Labels(labels)].samples[time] = {
          .value = n % 2 == 0 && HasSpelling(any) ? any : special[any % special.size()]};
    }
  }
  return store;
}

TEST(TextExport, ImportsToTheSameLabelsTimesAndBits) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    const storage::ModelStore store = AwkwardStore(random);
    for (const storage::ExportWriter write : {ExportCsv, ExportOpenMetrics}) {
      const std::string text = Must(ExportedText(write, store));
      const TextImport imported(ImportAnyText, text);
      ASSERT_TRUE(imported.store.contents == store.contents) << seed << text << imported.Outcome();
    }
  }
}

TEST(TextExport, NoCsvCellStartsAFormula) {
  storage::ModelStore store;
  store[R"({__name__="=a","@b"="+1",c="-2+3",d="-2.5",e=" =1",value="'=x"})"].samples[1500] =
      storage::FloatSample(-HUGE_VAL);
  EXPECT_EQ(Must(ExportedText(ExportCsv, store)),
            "__name__,'@b,c,d,e,label:value,timestamp,value\n"
            "'=a,'+1,'-2+3,-2.5,\"' =1\",''=x,1970-01-01T00:00:01.500Z,-1e999\n");
}

TEST(TextExport, NoFormulaStartsInsideACsvCell) {
  storage::ModelStore store;
  store[R"({__name__="-2",b="-2.5",c="a;'=1;\"+2",d="a\n@b"})"].samples[0] =
      storage::FloatSample(1);
  EXPECT_THAT(Must(ExportedText(ExportCsv, store)),
              ::testing::HasSubstr("\n'-2,-2.5,\"a;''=1;'\"\"+2\",\"a\n'@b\","));
}

TEST(TextExport, EveryShortTextOfCsvSignsImportsAsItWas) {
  std::vector<std::string> texts = {""};
  for (size_t i = 0; texts[i].size() < 4; ++i) {
    for (const char sign : std::string_view("'\" ;\t\r\n=-1")) texts.push_back(texts[i] + sign);
  }
  storage::ModelStore store;
  for (const std::string& text : std::span(texts).subspan(1)) {
    const std::vector<LabelView> labels = {{kMetricNameLabel, text}, {"label:;=", text}};
    store.contents[Labels(labels)].samples[0] = storage::FloatSample(1);
  }
  const TextImport imported(ImportAnyText, Must(ExportedText(ExportCsv, store)));
  EXPECT_TRUE(imported.store.contents == store.contents) << imported.status;
}

TEST(TextExport, OpenMetricsIsValidWhateverTheOrderAndTheValues) {
  storage::ModelStore store;
  for (const char* labels : {"a_total{Z=\"1\"}", "b{Z=\"1\"}", "a_total", "c_total", "c"})
    store[labels].samples[1050] = storage::FloatSample(2);
  store["d_total"].samples[0] = storage::FloatSample(-1);
  store.metadata = {{"a_total", MetricType::kCounter, "A \"b\"", ""},
                    {"b", MetricType::kGauge, "", "bytes"},
                    {"c_total", MetricType::kCounter, "", ""},
                    {"d", MetricType::kCounter, "", ""}};
  const std::string text = Must(ExportedText(ExportOpenMetrics, store));
  EXPECT_EQ(
      text,
      "# TYPE a counter\n# HELP a A \\\"b\\\"\na_total{Z=\"1\"} 2 1.050\na_total 2 1.050\n"
      "# TYPE b gauge\nb{Z=\"1\"} 2 1.050\nc 2 1.050\n"
      "# TYPE c_total unknown\nc_total 2 1.050\n# TYPE d_total unknown\nd_total -1 0\n# EOF\n");
  EXPECT_OK(TextImport(ImportOpenMetrics, text, {.strict = true}).status);
}

TEST(TextExport, SaysWhatItCannotHoldBeforeAnyDataUnlessItIsLossy) {
  const std::vector<std::pair<storage::ModelSample, const char*>> cases = {
      {storage::HistogramSample({}), "a native histogram"},
      {{.value = kStaleMarker}, "a stale marker"},
      {{.value = 0x7ff8000000000123}, "a NaN with a payload"},
      {{.start_time = 5}, "a start timestamp"}};
  for (const auto& [sample, cause] : cases) {
    storage::ModelStore store;
    for (Timestamp time = 0; time < 300; ++time)
      store[Cat("a{b=\"", std::string(1000, 'x'), "\"}")].samples[time] = {};
    store["z"].samples = {{10, sample}, {20, {}}};
    for (const storage::ExportWriter write : {ExportCsv, ExportOpenMetrics}) {
      EXPECT_THAT(ExportedText(write, store),
                  FailsWith(absl::StatusCode::kInvalidArgument, Cat(cause, ", which series z")));
      EXPECT_EQ(TextImport(ImportAnyText, Must(ExportedText(write, store, true))).report.floats,
                sample.start_time == kNoStartTime ? 301 : 302);
    }
  }
}

}  // namespace
}  // namespace millrace::formats
