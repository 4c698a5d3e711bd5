#include <filesystem>

#include <absl/strings/match.h>
#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "formats/testing/text_import.h"
#include "formats/text_formats.h"
#include "io/files.h"

namespace millrace::formats {
namespace {

TEST(ExpositionImport, SpellsBoundsAsPrometheus3InTypedFamiliesOnly) {
  ExpectOutcomes(
      ImportPrometheusText,
      {{"# TYPE h histogram\nh_bucket{le=\"1\"} 1 0\nh_bucket{le=\"1000000\"} 2 0\n"
        "h_bucket{le=\"inf\"} 3 0\ng{le=\"1\"} 4 0\n",
        R"(g{le="1"} 4 @0; h_bucket{le="+Inf"} 3 @0; h_bucket{le="1.0"} 1 @0; )"
        R"(h_bucket{le="1e+06"} 2 @0; )"},
       {"# TYPE q summary\nq{le=\"1\",quantile=\"0.50\"} 1 0\n", "le=\"1\", quantile=\"0.5\"}"}});
}

TEST(ExpositionImport, ReadsEscapesAsTheirWriterMeantThem) {
  const auto value_of = [](std::string_view text) {
    const TextImport imported(ImportPrometheusText, text);
    return std::string(LabelValue(imported.store.contents.begin()->first.view(), "b"));
  };
  EXPECT_EQ(value_of(R"({__name__="a", b="C:\temp\u00a0"} 1 5)"), "C:\temp\u00a0");
  EXPECT_EQ(value_of(R"(a{b="C:\temp"} 1 5)"), R"(C:\temp)");
  EXPECT_EQ(value_of(R"(a{b="c"}1)"), "c");
}

TEST(ExpositionImport, IsLenientAndRefusesOnlyTheBadLine) {
  ExpectOutcomes(
      ImportPrometheusText,
      {{"# hi\r\n\r\n a {b = \"\\\"}\\n\" , }\t+1e3  -5 \r\n", "a{b=\"\\\"}\\n\"} 1000 @-5; "},
       {"{\"a.b\",\"c d\"=\"e\"} 1 2", "\"c d\"=\"e\"} 1 @2"},
       {"a 1 9\na 2 8\na 3 9\n", "a 2 @8; a 3 @9; "},
       {"a 1\n", "a 1 @77; ", {.default_time = 77}},
       {"a 1 1\na 1 x\na 2 2\n", "a 1 @1; a 2 @2; !2 expected a time but found \"x\"; "},
       {"a{b=\"c} 1\n", "!1 expected a text with a closing quote"},
       {"a 1 1e30\n", "!1 the time \"1e30\" is out of range"},
       {"a 1 1776384000\n", "set time_unit"}});
  ExpectOutcomes(ImportOpenMetrics,
                 {{"a 1 1.001\n# EOF\nb 1 -1.5\n# EOF", "a 1 @1001; b 1 @-1500; "},
                  {"a 1 1\na 1 2", "a 1 @1000; stop: line 2: the text ends"}});
  ExpectOutcomes(ImportAnyText, {{"a 1 5\n# EOF\n", "a 1 @5000; "},
                                 {"a 1 1776384000\n", "a 1 @1776384000000; "},
                                 {"a 1 5\n", "set time_unit"},
                                 {"Report 2026\ntimestamp,value\n0,1", "m 1 @0; "}});
}

TEST(ExpositionImport, KeepsExemplarsAndMetadata) {
  TextImport imported(ImportOpenMetrics,
                      "# HELP a_s Two\\nlines\n# TYPE a_s counter\n# UNIT a_s s\n"
                      "a_s_total 1 5 # {id=\"x\"} 0.5 4\na_s_total 2 6 # {} 3\n# EOF\n");
  ASSERT_OK(imported.status);
  const std::set<MetricMetadata> metadata = {{"a_s", MetricType::kCounter, "Two\nlines", "s"}};
  EXPECT_TRUE(imported.store.metadata == metadata);
  const std::set<Exemplar> exemplars = {{4000, ToBits(0.5), LabelsOf("{id=\"x\"}")},
                                        {6000, ToBits(3), {}}};
  EXPECT_TRUE(imported.store["a_s_total"].exemplars == exemplars);
}

TEST(ExpositionImport, StrictModeJudgesTheOpenMetricsSuiteAsItSays) {
  if (!std::filesystem::exists(OPENMETRICS_CASES)) GTEST_SKIP() << "no " << OPENMETRICS_CASES;
  int cases = 0;
  for (const io::DirEntry& entry : Must(io::PosixFileSystem().List(OPENMETRICS_CASES))) {
    if (!entry.is_dir) continue;
    const auto read = [&](const char* name) {
      return Must(
          io::ReadFile(io::PosixFileSystem(), Cat(OPENMETRICS_CASES, "/", entry.name, "/", name)));
    };
    const bool is_valid = absl::StrContains(read("test.json"), "\"shouldParse\": true");
    const TextImport strict(ImportOpenMetrics, read("metrics"), {.strict = true});
    EXPECT_EQ(strict.status.ok(), is_valid) << entry.name << ": " << strict.status;
    if (is_valid) {
      EXPECT_EQ(TextImport(ImportOpenMetrics, read("metrics")).Outcome(), strict.Outcome());
    }
    ++cases;
  }
  EXPECT_EQ(cases, 211);
}

}  // namespace
}  // namespace millrace::formats
