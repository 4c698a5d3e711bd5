#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "formats/testing/text_import.h"
#include "formats/text_formats.h"
#include "storage/transfer/local_times.h"

namespace millrace::formats {
namespace {

using namespace std::string_literals;

TEST(CsvImport, NamesTheLineAndTheCauseOfAFault) {
  const std::string head = "a,timestamp,value\n";
  ExpectOutcomes(
      ImportCsv,
      {{head + "\"x\ny\",0,1\nz,0,1,5\n", "@0; !4 the row's 4 cells"},
       {head + "x,0\n", "!2 the row's 2 cells"},
       {head + "\"x\"y,0,1\n", "!2 text follows a closing quote"},
       {head + "x,0,1\n\"y,0,1\nz,0,1\n", "@0; stop: line 3: a quote is never closed"},
       {head + "x,0,12%\n", "!2 the value \"12%\" is not a number"},
       {head + "\x80\xfc,0,1\n", "set charset"},
       {head, "stop: line 1: no column is named __name__; set metric", {}},
       {"Title\nwhen;value\n", "line 2: no column is named \"timestamp\"; set time_column"},
       {"#datatype,string,string\n,error,reference\n,failed,897\n",
        "line 2: InfluxDB wrote an error"},
       {"a,a,timestamp,value\n", "two columns are named \"a\""},
       {"PK\3\4\0\0"s, "this is not text"}});
}

TEST(CsvImport, LeavesOutANamelessFirstColumnOnlyIfItNumbersTheRows) {
  const std::string head = ",timestamp,value\n";
  const std::string numbered = head + "0,0,1\n7,1970-01-02,2\n";
  ExpectOutcomes(ImportCsv, {{numbered + numbered, "m 1 @0; m 2 @86400000; "}});
  EXPECT_EQ(TextImport(ImportCsv, numbered, {.metric = "m"}).report.warnings.size(), 1);
  const TextImport sensors(ImportCsv, head + "1,0,1\n2,0,2\n1,1970-01-02,3\n", {.metric = "m"});
  EXPECT_THAT(sensors.status, FailsWith(absl::StatusCode::kInvalidArgument,
                                        "column 1 has no name, and does not number"));
  EXPECT_EQ(sensors.report.floats, 0);
}

TEST(CsvImport, ReadsTheUsualSpellingsOfATime) {
  std::vector<TextCase> cases;
  const auto add = [&](Timestamp time, std::initializer_list<const char*> spellings) {
    for (const char* text : spellings)
      cases.push_back({Cat("timestamp;value\n", text, ";1"), Cat("m 1 @", time, "; ")});
  };
  const Timestamp day = 1'776'384'000'000;  // 2026-04-17.
  add(day, {"2026-04-17", "2026/4/17", "17/04/2026", "4/17/26", "17.4.26", "20260417", "17-Apr-26",
            "April 17th, 2026", "17 Apr 2026 12:00 AM", "17APR2026", "2026-Apr-17", "2026. 4. 17.",
            "Friday, 17th of April 2026", "2026-04-17 UTC", "4/17/2026 12 am"});
  add(day + 13 * kHourMs + 5 * kMinuteMs,
      {"2026-04-17 13:05", "2026-04-17T13:05:00Z", "2026-04-17T15:05:00+02:00", "20260417130500",
       "2026-04-17 07:35:00-0530", "20260417T130500Z", "4/17/2026 1:05:00\u202fp.m.",
       "17.04.2026, 13.05", "Fri, 17 Apr 2026 13:05:00 GMT", "Fri Apr 17 13:05:00 UTC 2026",
       "2026-04-17 15:05:00 +0200 CEST", "17/Apr/2026:13:05:00 +0000", "2026-04-17 15:05 GMT+2",
       "2026-04-17 18:35 +5:30", "2026-04-17_1305", "April 17, 2026 at 1:05pm", "1776431100",
       "1,776,431,100"});
  add(day + 250, {"2026-04-17 00:00:00.250", "2026-04-17T00:00:00,25", "2026-04-17 00:00:00.2509Z",
                  "1776384000.2499999", "1776384000,25", "1776384000250", "1776384000250.0",
                  "1776384000250999", "1776384000250999999"});
  ExpectOutcomes(ImportCsv, cases);
}

TEST(CsvImport, RefusesWhatOnlyResemblesADate) {
  std::vector<TextCase> cases;
  for (const char* text :
       {"04/2012", "Apr 2012", "Apr 17 13:05:00", "1/2/3", "17/04/202", "2026-04-17 13.5",
        "2026-04-17 105", "2026-04-17_13-05", "2026-04-17 13:05 PM", "2026-04-17 24:00",
        "31 Apr 2026", "-026-04-17T13:05:00+02:00", "infinite-future",
        "Fri Apr 17 13:05:00 CET 2026"}) {
    cases.push_back({Cat("timestamp;value\n", text, ";1"), "!2 the time"});
  }
  cases.push_back({"timestamp;value\n2026-04-17T13:05:00.1\0+02:00;1"s, "!2 the time"});
  ExpectOutcomes(ImportCsv, cases);
}

TEST(CsvImport, NeverGuessesWhatIsAmbiguous) {
  const std::string head = "timestamp;value\n";
  ExpectOutcomes(
      ImportCsv,
      {{head + "02/01/1970;1", "stop: line 2: the time \"02/01/1970\" may be 1970-01-02"},
       {head + "02/01/1970;1\n13/01/1970;2", "m 1 @86400000; m 2 @1036800000; "},
       {head + "13/01/1970;1\n01/13/1970;1\n02/01/1970;1", "set date_order"},
       {head + "01/02/1970;1",
        "m 1 @86400000; ",
        {.metric = "m", .date_order = storage::DateOrder::kMonthFirst}},
       {head + "13/02/1970;1",
        "!2 the time",
        {.metric = "m", .date_order = storage::DateOrder::kMonthFirst}},
       {head + "25/12/26;1", "set date_order"},
       {head + "2026-02-30;1", "is neither a date nor"},
       {head + "2026-02-03 10:00 CET;1", "has a zone that is not known"},
       {head + "1000;1", "stop: line 2: the unit of the time \"1000\""},
       {head + "1000;1",
        "m 1 @1; ",
        {.metric = "m", .time_unit = storage::EpochUnit::kMicroseconds}},
       {head + "25569,5;1", "m 1 @43200000; ", {.metric = "m", .times_are_spreadsheet_days = true}},
       {head + "1776384000000;1\n1776384000;1", "stop: line 3: the unit"},
       {head + "1.77638E+12;1", "may have lost digits"},
       {head + "202604171305;1", "may be a date or an epoch number"},
       {head + "0;1.234", "stop: line 2: the value \"1.234\" may have a decimal mark"},
       {head + "0;1.234", "m 1234 @0; ", {.metric = "m", .decimal = ','}},
       {head + "0;1,5\n0;1.234", "m 1234 @0; "},
       {head + "0;1.234\n1970-01-02;0.5", "m 1.234 @0; m 0.5 @86400000; "},
       {head + "0;−1\u00a0234,5", "m -1234.5 @0; "},
       {head + "0;(1,23,456.0)", "m -123456 @0; "},
       {head + "0;1.2.3", "is not a number"},
       {"timestamp,value\n0,1.234", "m 1.234 @0; "},
       {"timestamp,value\n0,\"1,234\"", "set decimal"}});
}

TEST(CsvImport, MakesASeriesOfEachColumnOfReadings) {
  const std::string wide = "time,site,a,b\n0,x,0.5,\n1970-01-02,x,1,2.5\n";
  ExpectOutcomes(
      ImportAnyText,
      {{wide, R"(a{site="x"} 0.5 @0; a{site="x"} 1 @86400000; b{site="x"} 2.5 @86400000; )", {}},
       {"Time,a,b\n0,1,2\n", R"(m{series="a"} 1 @0; m{series="b"} 2 @0; )"},
       {",a\n1970-01-02,1.5\n", "a 1.5 @86400000; ", {}},
       {"Date;Time;a\n02.01.1970;00:01;1,5\n", "a 1.5 @86460000; ", {}},
       {"Time,\"up{job=\"\"a\"\"}\",\"{job=\"\"b\"\"}\"\n0,1,2\n",
        R"(m{job="b"} 2 @0; up{job="a"} 1 @0; )"},
       {"Time,\"{job=\"\"b\"\"}\"\n0,1\n", "names no metric; set metric", {}},
       {"timestamp,code,value\n0,0.5,1\n", R"(m{code="0.5"} 1 @0; )"},
       {"Time,a,b\n0,12.5ms,1\n1970-01-02,1.2K,2\n", "has numbers with units"},
       {"Time,a,b\n0,5xx,1\n", R"(b{a="5xx"} 1 @0; )", {}},
       {"Time,a\n0,12 ms\n", "turn off \"Formatted data\""},
       {"Time,\" up{a=b} \"\n0,1\n", R"(up{a="b"} 1 @0; )"},
       {"__name__,__value__,__timestamp__:unix_s\n  \nup,1,2\n", "up 1 @2000; "},
       {"Time,a,a\n0,1,2\n", "two columns are named \"a\""}});
}

TEST(CsvImport, NamesTheParameterThatDecidesADoubtfulColumn) {
  const std::string text = "time,sensor_id,a\n0,7,1.5\n";
  ExpectOutcomes(
      ImportCsv,
      {{text, "\"sensor_id\", with \"7\", may be a label or readings; name it in label_column"},
       {text, R"(a{sensor_id="7"} 1.5 @0; )", {.label_columns = {"sensor_id"}}},
       {text, "a 1.5 @0; sensor_id 7 @0; ", {.reading_columns = {"sensor_id"}}},
       {text, "a 1.5 @0; ", {.skipped_columns = {"2"}}},
       {text, "set skip_column to one of", {.skipped_columns = {"b"}}},
       {"time,a,b\n0,1.5,2.5\n",
        "may be a label or more readings",
        {.metric = "m", .value_column = "a"}}});
}

TEST(CsvImport, NeverMakesALabelOfTheTimeOfDay) {
  const std::string text = "Datum;Uhrzeit;a\n02.01.1970;00:01;1,5\n";
  ExpectOutcomes(
      ImportAnyText,
      {{text, "\"Uhrzeit\" may be the time of day for \"Datum\"; if so name it in time_column"},
       {"day,at,value\n1970-01-02,1:05 PM,1\n1970-01-03,,1\n", "may be the time of day"},
       {text, "a 1.5 @86460000; ", {.time_column = "Uhrzeit"}},
       {text, R"(a{Uhrzeit="00:01"} 1.5 @86400000; )", {.label_columns = {"Uhrzeit"}}},
       {"Tag,Time,a\n1970-01-02,00:01,1.5\n", "a 1.5 @86460000; ", {}},
       {"time,slot,a\n1970-01-02 00:00,12:00,1.5\n", R"(a{slot="12:00"} 1.5 @86400000; )", {}}});
}

TEST(CsvImport, NeverMakesALabelOfRowNumbers) {
  const std::string stored = "m 1 @0; m 2 @86400000; ";
  ExpectOutcomes(
      ImportCsv,
      {{"index,timestamp,value\n0,0,1\n1,1970-01-02,2\n", stored},
       {",Unnamed: 0,timestamp,value\n0,5,0,1\n1,4,1970-01-02,2\n", stored},
       {"timestamp,value,row_nr\n0,1,0\n1970-01-02,2,1\n", stored},
       {"timestamp,id,value\n0,1,1\n1970-01-02,2,2\n1970-01-03,3,2\n", "a label or row numbers"},
       {"timestamp,value,\n0,1,5\n1970-01-02,2,6\n", "!2 the row's 3 cells"},
       // Here the numbers are what tells the series apart.
       {"index,timestamp,value\n0,0,1\n1,0,2\n", R"(m{index="0"} 1 @0; m{index="1"} 2 @0; )"},
       {"__name__,index,timestamp,value\na,3,0,1\n", R"(a{index="3"} 1 @0; )"}});
}

TEST(CsvImport, ANewHeaderStartsANewTable) {
  const auto influx = [](std::string_view tag, std::string_view row) {
    return Cat("#datatype,string,long,dateTime:RFC3339,double,string,string,string\r\n",
               ",result,table,_time,_value,_field,_measurement,", tag, "\r\n,,", row, "\r\n\r\n");
  };
  ExpectOutcomes(
      ImportAnyText,
      {{"timestamp,a,value\n0,x,1\n\nMore\nvalue,b,timestamp\n2,y,0\n",
        R"(m{a="x"} 1 @0; m{b="y"} 2 @0; )"},
       {"timestamp,a,value\n0,x,1\n\nwhen,b,value\n0,y,2\n", "line 4: it looks like a new header"},
       {influx("host", "0,1970-01-01T00:00:01Z,1.5,user,cpu,a") +
            influx("region", "1,1970-01-01T00:00:02Z,7,used,mem,eu"),
        R"(cpu_user{host="a"} 1.5 @1000; mem_used{region="eu"} 7 @2000; )",
        {}}});
}

TEST(CsvImport, ReadsAColumnOneWayFromTopToBottom) {
  const std::string head = "timestamp;value\n";
  ExpectOutcomes(ImportCsv,
                 {{head + "0;1,5\n1970-01-02;2.5\n", "has another decimal mark"},
                  {head + "20260403;1\n1776384000;2\n", "line 3: the time \"1776384000\" and an"}});
}

TEST(CsvImport, TellsTheRepeatedHourApartByTheOrderOfTheRows) {
  const storage::ImportOptions berlin = {.metric = "m",
                                         .time_zone = Must(storage::FindTimeZone("Europe/Berlin"))};
  const auto table = [](std::initializer_list<const char*> rows) {
    std::string text = "timestamp,value\n";
    for (const char* row : rows) text += Cat("2025-10-26 ", row, "\n");
    return text;
  };
  const std::string all =
      "m 1 @1761435000000; m 2 @1761438600000; m 3 @1761442200000; m 4 @1761445800000; ";
  ExpectOutcomes(
      ImportCsv,
      {{table({"01:30,1", "02:30,2", "02:30,3", "03:30,4"}), all, berlin},
       {table({"03:30,4", "02:30,3", "02:30,2", "01:30,1"}), all, berlin},
       {table({"02:30,1", "02:30,2", "02:30,3"}), "the order of the rows does not show", berlin},
       {table({"02:30Z,1", "02:30+01:00,2"}), "m 2 @1761442200000; m 1 @1761445800000; ", berlin},
       {"timestamp,value\n1761445800,1\n", "m 1 @1761445800000; ", berlin},
       {"timestamp,value\n2025-03-30 02:30,1\n", "does not exist in Europe/Berlin", berlin},
       {table({"02:00,1"}),
        "m 1 @1761436800000; ",
        {.metric = "m", .time_zone = Must(storage::FindTimeZone("+02:00"))}}});
  EXPECT_THAT(TextImport(ImportCsv, table({"02:30,1"}), berlin).report.warnings,
              ::testing::ElementsAre(::testing::HasSubstr("read as the earlier")));
  for (const char* name : {"Mars/Olympus", "/etc/localtime", "localtime", "Europe/../UTC"})
    EXPECT_FALSE(storage::FindTimeZone(name).ok()) << name;
}

}  // namespace
}  // namespace millrace::formats
