#include <cmath>

#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "formats/testing/text_import.h"
#include "formats/text_formats.h"

namespace millrace::formats {
namespace {

TEST(JsonImport, ReadsVictoriaMetricsLinesAndQueryReplies) {
  const std::string labels = R"("metric":{"__name__":"a","result":"}\"\u00e9"})";
  const std::string line = "{" + labels + R"(,"values":[1,2.5],"timestamps":[1000,2500]})";
  const std::string matrix = "{" + labels + R"(,"values":[[1,"1"],[2.5,"2.5"]]})";
  const std::string reply = R"({"status":"success","data":{"resultType":"matrix","result":[)";
  std::vector<TextCase> cases;
  for (const std::string& text : {
           line,
           "\ufeffMy export\r\n\r\n" + line + "\r\n\r\n",
           reply + matrix + "]}}",
           Cat(reply, "\n", matrix, "\n]},\n\"stats\":{}}\n", reply, "]}}"),
           "[\n  " + matrix + "\n]",
           Cat(reply, "{", labels, R"(,"value":[1,"1"]}, {"value": [ 2.5, "2.5" ],)", labels,
               "}]}}"),
       }) {
    cases.push_back({text, R"(a{result="}\"é"} 1 @1000; a{result="}\"é"} 2.5 @2500; )"});
  }
  ExpectOutcomes(ImportJson, cases);
  ExpectOutcomes(ImportAnyText, cases);
}

TEST(JsonImport, KeepsStaleMarkersInfinitiesAndLongIntegers) {
  TextImport imported(
      ImportJson, Cat(R"({"metric":{"__name__":"a"},"timestamps":[0,1,2,3,4,5],"values":[null,)",
                      R"(NaN,"-Infinity",+Inf,-0,1)", std::string(300, '0'), "]}"));
  std::vector<FloatBits> values;
  for (const auto& [time, sample] : imported.store["a"].samples) values.push_back(sample.value);
  EXPECT_THAT(values, ::testing::ElementsAre(kStaleMarker, kStaleMarker, ToBits(-HUGE_VAL),
                                             ToBits(HUGE_VAL), ToBits(-0.0), ToBits(1e300)));
}

TEST(JsonImport, TheSizeOfATimeShowsItsUnit) {
  const auto line = [](std::string_view time) {
    return Cat(R"({"metric":{},"values":[1],"timestamps":[)", time, "]}\n");
  };
  const std::string point = R"({"metric":{},"value":[1776384000000,"1"]})";
  const std::string stored = "m 1 @1776384000000; ";
  ExpectOutcomes(
      ImportJson,
      {{line("1776384000"), stored},
       {line("1776384000000000000"), stored},
       {line("1776384000") + point, stored},
       {line("1776384000000") + line("1776384001"), "stop: line 2: the unit of the time"},
       {line("1776384000"),
        "m 1 @1776384000; ",
        {.metric = "m", .time_unit = storage::EpochUnit::kMilliseconds}},
       {line("5"), "m 1 @5000; ", {.metric = "m", .time_unit = storage::EpochUnit::kSeconds}}});
}

TEST(JsonImport, NamesTheLineAndTheCauseOfAFault) {
  const std::string line = R"({"metric":{},"values":[1],"timestamps":[5]})";
  ExpectOutcomes(
      ImportJson,
      {{line.substr(0, 24) + "\n" + line, "m 1 @5; !1 \"{"},
       {line.substr(0, 5) + "\n" + line, "m 1 @5; !1 \"{"},
       {line + "\n" + line.substr(0, 30), "m 1 @5; stop: line 2: the JSON is cut short"},
       {R"({"data":{"result":[)" + line, "m 1 @5; stop: line 1: the JSON is cut short"},
       {line, "set metric", {}},
       {R"({"metric":{},"values":[1,2],"timestamps":[5]})", "2 values but 1 timestamps"},
       {R"({"metric":{},"values":["x"],"timestamps":[5]})", "the value \"x\" is not a number"},
       {R"({"metric":{},"histogram":[1,{}]})", "native histogram"},
       {R"({"metric":{"port":80},"value":[1,"1"]})", "the label \"port\" is not in quotes"},
       {R"({"panels":[]})", "neither a series"},
       {R"({"status":"error","error":"too many"})", "stop: line 1: the reply is an error"},
       {R"({"isPartial":true,"data":{"result":[]}})", "marked as partial"},
       {R"({"data":{"resultType":"scalar","result":[1,"1"]}})", "a scalar"},
       {"timestamp,value\n", "no JSON object"}});
}

}  // namespace
}  // namespace millrace::formats
