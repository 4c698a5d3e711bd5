#include <zlib.h>

#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "formats/testing/text_import.h"
#include "formats/text_formats.h"

namespace millrace::formats {
namespace {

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

TEST(TextImport, CountsLinesAcrossReadsBeyondTheLookAhead) {
  std::string text = "timestamp,value,a\r";
  for (int i = 0; i < 1200; ++i)
    text += Cat(1'776'384'000 + i, ",1,", std::string(1000, 'x'), "\r");
  const TextImport imported(ImportCsv, text + "0,x,y\r", {.metric = "m"});
  EXPECT_EQ(imported.report.floats, 1200);
  ASSERT_EQ(imported.report.problems.size(), 1);
  EXPECT_EQ(imported.report.problems[0].place, 1202);
}

TEST(TextImport, NamesCompressedDataThatIsCutShort) {
  ExpectOutcomes(ImportCsv,
                 {{Gzipped("a,timestamp,value\n").substr(0, 20), "the gzip data is cut short"}});
}

}  // namespace
}  // namespace millrace::formats
