#include <zlib.h>

#include <cmath>
#include <filesystem>
#include <random>

#include <absl/strings/match.h>
#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "formats/text/decompressing_source.h"
#include "formats/text/number_text.h"
#include "formats/text_formats.h"
#include "io/files.h"
#include "model/serialization.h"
#include "storage/testing/model_store.h"
#include "storage/transfer/local_times.h"

namespace millrace::formats {
namespace {

using namespace std::string_literals;

// Gives a few bytes at a time, so that every boundary is crossed.
class TrickleSource final : public ByteSource {
 public:
  explicit TrickleSource(std::string_view bytes) : all_(bytes) {}
  absl::StatusOr<size_t> Read(std::span<char> out) override {
    return all_.Read(out.first(std::min<size_t>(out.size(), 1 + reads_++ % 97)));
  }

 private:
  StringSource all_;
  size_t reads_ = 0;
};

// Records what an import wrote. It accepts floats at any time.
struct TextImport final : storage::Appender {
  TextImport(storage::ImportReader read, std::string_view text,
             const storage::ImportOptions& options = {}) {
    TrickleSource in(text);
    storage::Importer importer(*this, {.batch_rows = 50});
    status = read(*Must(Decompressed(in)), options, importer);
    EXPECT_OK(importer.Finish());
    report = importer.report();
  }

  void Write(storage::WriteBatch& batch, Done done) override {
    const storage::SampleRows& rows = batch.rows;
    std::vector<LabelView> labels;
    const auto series = [&](uint32_t number) -> storage::ModelSeries& {
      EXPECT_OK(batch.labels->ReadLabels(number, labels));
      EXPECT_OK(CanonicalizeSeries(labels, {}));
      return store.contents[Labels(labels)];
    };
    for (size_t i = 0; i < rows.size(); ++i)
      series(rows.series[i]).samples[rows.times[i]] = {.value = rows.values[i]};
    for (const storage::SampleRows::ExemplarRow& row : rows.exemplars) {
      storage::ModelSeries& owner = series(row.series);
      ByteReader packed(rows.at(row.packed_labels));
      UnpackLabels(packed, labels);
      owner.exemplars.insert({row.time, row.value, Labels(labels)});
    }
    for (const MetadataView& entry : batch.metadata) {
      store.metadata.insert({std::string(entry.family), entry.type, std::string(entry.help),
                             std::string(entry.unit)});
    }
    done({.floats = rows.size(), .exemplars = rows.exemplars.size()});
  }

  // The samples, then the rejections, then the error.
  std::string Outcome() const {
    std::string text;
    for (const auto& [labels, series] : store.contents) {
      for (const auto& [time, sample] : series.samples)
        text += Cat(FormatLabels(labels.view()), " ", FromBits(sample.value), " @", time, "; ");
    }
    for (const storage::ImportReport::Problem& problem : report.problems)
      text += Cat("!", problem.place, " ", problem.message, "; ");
    return status.ok() ? text : Cat(text, "stop: ", status.message());
  }

  storage::ModelStore store;
  absl::Status status;
  storage::ImportReport report;
};

struct TextCase {
  std::string text;
  std::string outcome;  // Matched in full if it ends in "; ", else as a substring.
  storage::ImportOptions options = {.metric = "m"};
};

void ExpectOutcomes(storage::ImportReader read, const std::vector<TextCase>& cases) {
  for (const TextCase& one : cases) {
    const std::string outcome = TextImport(read, one.text, one.options).Outcome();
    EXPECT_TRUE(one.outcome.ends_with("; ") ? outcome == one.outcome
                                            : absl::StrContains(outcome, one.outcome))
        << Quote(one.text) << "\n gave " << outcome << "\n not " << one.outcome;
  }
}

std::string AsUtf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

std::string Gzipped(std::string text) {
  z_stream stream = {};
  deflateInit2(&stream, 6, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

TEST(CsvImport, ReadsOneTableHoweverItWasSaved) {
  const std::string plain = "city,timestamp,value\nZü€😀,0,1.5\n";
  std::vector<TextCase> cases;
  for (const std::string& text : {
           plain,
           "\xef\xbb\xbf" + plain,
           Gzipped(plain.substr(0, 9)) + Gzipped(plain.substr(9)),
           "city,timestamp,value\rZü€😀,0,1.5\r"s,
           "sep=;\nMy \"data, 2026\n;;\ncity;TimeStamp;VALUE;;\n\n;;;;\nZü€😀;0;1,5;;\n\x1a"s,
           "city , timestamp , value\n \"Zü€😀\" , 0 , \"1,5\"\n# the end\n"s,
           ",city,greptime_timestamp,greptime_value\n0,Zü€😀,0,1.5\n1,a,0,N/A\n2,b,,1\n"s,
           plain + plain,
       }) {
    cases.push_back({text, "m{city=\"Zü€😀\"} 1.5 @0; "});
  }
  ExpectOutcomes(ImportCsv, cases);
  ExpectOutcomes(ImportAnyText, cases);
}

TEST(TextImport, ReadsTheGivenCharsetOrNamesTheCause) {
  const auto in = [](const char* charset) {
    return storage::ImportOptions{.metric = "m", .charset = charset};
  };
  const std::string head = "a,timestamp,value\n";
  const std::u16string table = u"a\ttimestamp\tvalue\r\nZü€😀\t0\t1,5\r\n";
  const std::string stored = "m{a=\"Zü€😀\"} 1.5 @0; ";
  // Long enough for characters to straddle the converter's buffers.
  std::u16string many = table;
  for (int i = 0; i < 5000; ++i) many += u"Zü€😀\t0\t1,5\r\n";
  const std::vector<TextCase> cases = {
      {AsUtf16(u"\ufeff" + many, false), stored, in("utf-16")},
      {AsUtf16(u"\ufeff" + table, true), stored, in("UTF-16")},
      {AsUtf16(u"\ufeff" + table, false), stored, in("utf-16le")},
      {AsUtf16(table, true), stored, in("utf-16be")},
      {head + "\x80\xfc,0,1\n", "m{a=\"€ü\"} 1 @0; ", in("windows-1252")},
      {head + "\xcc\xe8\xf0,0,1\n", "m{a=\"Мир\"} 1 @0; ", in("windows-1251")},
      {head + "\x93\x8c\x8b\x9e,0,1\n", "m{a=\"東京\"} 1 @0; ", in("cp932")},
      // This converter holds a letter back until it knows that no accent follows.
      {"timestamp,value,a\n0,1,\xf9", "m{a=\"ש\"} 1 @0; ", in("windows-1255")},
      {AsUtf16(u"\ufeff" + table, false), "set charset to utf-16"},
      {AsUtf16(table, true), "set charset to utf-16"},
      {AsUtf16(u"\ufeffa\xd800,", false), "stop: byte 5 does not start a whole", in("utf-16")},
      {AsUtf16(u"\ufeffa", false) + "x", "stop: byte 5 does not start a whole", in("utf-16")},
      {head + "\x81,0,1\n", "stop: byte 19 does not start a whole", in("windows-1252")},
      {"\xef\xbb\xbf" + head, "stop: the file is marked as UTF-8", in("windows-1252")},
      {head, "stop: unknown charset \"klingon\"", in("klingon")},
      {head, "stop: unknown charset", in("ascii//IGNORE")}};
  ExpectOutcomes(ImportCsv, cases);
  ExpectOutcomes(ImportAnyText, cases);
  ExpectOutcomes(ImportPrometheusText,
                 {{AsUtf16(u"\ufeffa 1 5\n", false), "a 1 @5; ", in("utf-16")},
                  {AsUtf16(u"\ufeffa 1 5\n", false), "!1 this is not text in the expected"}});
}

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
       {Gzipped(head).substr(0, 20), "the gzip data is cut short"},
       {head, "stop: line 1: no column is named __name__; set metric", {}},
       {"Title\nwhen;value\n", "line 2: no column is named \"timestamp\"; set time_column"},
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

TEST(TextImport, NeverTakesALastLineWithoutItsEndInSilence) {
  for (const storage::ImportReader read : {ImportPrometheusText, ImportAnyText}) {
    ExpectOutcomes(
        read, {{"a 1 1776384000000\nb 12", "@1776384000000; stop: line 2: it has no line end"},
               {"a 1 1776384000000\nb 1 17763840", "stop: line 2: it has no line end"},
               {"a 1 1776384000000\nb 2 1776384000000", "a 1 @1776384000000; b 2 @1776384000000; "},
               {"a 1\n# HELP b Some", "stop: line 2: it has no line end"},
               {"b 12", "b 12 @0; "}});
    EXPECT_THAT(TextImport(read, "a 1\nb 12").report.warnings,
                ::testing::ElementsAre(::testing::HasSubstr("line 2: it has no line end")));
  }
  ExpectOutcomes(ImportCsv, {{"value,timestamp\n1,1776384000\n2,17763", "seems cut short"}});
  const std::string csv = "timestamp,value\n0,1\n1970-01-02,12";
  ExpectOutcomes(
      ImportCsv,
      {{csv, "m 1 @0; stop: line 3: it has no line end", {.metric = "m", .strict = true}}});
  const storage::ImportReport cut = TextImport(ImportCsv, csv, {.metric = "m"}).report;
  EXPECT_EQ(cut.floats, 2);
  ASSERT_EQ(cut.warnings.size(), 1);
  EXPECT_TRUE(cut.warnings[0].starts_with("line 3: it has no line end"));
  EXPECT_TRUE(TextImport(ImportCsv, csv + "\n", {.metric = "m"}).report.warnings.empty());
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

TEST(LineProtocolImport, NamesEachFieldAsVictoriaMetricsDoes) {
  const std::vector<TextCase> cases = {
      {"cpu,host=a\\ b\\,c user=1.5,n=-4i,ok=T,s=\"x, \\\"y\" 1776384000000000000\n",
       R"(cpu_n{host="a b,c"} -4 @1776384000000; cpu_ok{host="a b,c"} 1 @1776384000000; )"
       R"(cpu_user{host="a b,c"} 1.5 @1776384000000; )"},
      {"# DML\r\n\r\na b=1 1776384000\r\n", "a_b 1 @1776384000000; "},
      {"a b=1\n", "a_b 1 @77; ", {.default_time = 77}},
      {"a b=1 5\n", "set time_unit"},
      {"a b=1\na b=x\n", "@0; !2 expected a number"},
      {"a b=1 1776384000\na b=2 17763", "stop: line 2: it has no line end"}};
  ExpectOutcomes(ImportLineProtocol, cases);
  ExpectOutcomes(ImportAnyText, cases);
}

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
       {R"({"panels":[]})", "neither a series"},
       {R"({"status":"error","error":"too many"})", "stop: line 1: the reply is an error"},
       {R"({"isPartial":true,"data":{"result":[]}})", "marked as partial"},
       {R"({"data":{"resultType":"scalar","result":[1,"1"]}})", "a scalar"},
       {"timestamp,value\n", "no JSON object"}});
}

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

TEST(TextImport, CountsLinesAcrossReadsBeyondTheLookAhead) {
  std::string text = "timestamp,value,a\r";
  for (int i = 0; i < 1200; ++i)
    text += Cat(1'776'384'000 + i, ",1,", std::string(1000, 'x'), "\r");
  const TextImport imported(ImportCsv, text + "0,x,y\r", {.metric = "m"});
  EXPECT_EQ(imported.report.floats, 1200);
  ASSERT_EQ(imported.report.problems.size(), 1);
  EXPECT_EQ(imported.report.problems[0].place, 1202);
}

}  // namespace
}  // namespace millrace::formats
