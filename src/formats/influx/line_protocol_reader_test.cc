#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "formats/testing/text_import.h"
#include "formats/text_formats.h"

namespace millrace::formats {
namespace {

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

TEST(LineProtocolImport, ATextMayHoldLineEndsButAStrayQuoteCostsOnlyItsLine) {
  std::string many;
  for (int i = 0; i < 300; ++i) many += "c d=2\n";
  ExpectOutcomes(ImportLineProtocol,
                 {{"a s=\"x\n\n# \\\"\nb c=9\n\",n=1\nc d=2\n", "a_n 1 @0; c_d 2 @0; "},
                  {"a s=\"x\nb c=1\nd s=\"y\",n=2\n", "b_c 1 @0; d_n 2 @0; !1 expected a text"},
                  {"b c=1\na s=\"x\nc d=2\n", "b_c 1 @0; c_d 2 @0; !2 expected a text"},
                  {"a s=\"x\n" + many + "\"\n", "c_d 2 @0; !1 expected a text"},
                  {"b c=1\na s=\"x", "b_c 1 @0; stop: line 2: it has no line end"}});
}

}  // namespace
}  // namespace millrace::formats
