#include "base/text.h"

#include "base/log.h"
#include "base/testing/status_matchers.h"

namespace millrace::inline base {
namespace {

TEST(Utf8, AcceptsTheEdgesOfEachLength) {
  for (const char* text : {"", "\x7f", "\xc2\x80", "\xdf\xbf", "\xe0\xa0\x80", "\xed\x9f\xbf",
                           "\xee\x80\x80", "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf"}) {
    EXPECT_TRUE(IsValidUtf8(text)) << Quote(text);
  }
}

TEST(Utf8, RefusesMalformedSequencesAtAnyPosition) {
  for (const char* bad :
       {"\x80", "\xc0\x80", "\xc1\xbf", "\xc2", "\xe0\x9f\xbf", "\xe2\x82", "\xed\xa0\x80",
        "\xed\xbf\xbf", "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80", "\xff"}) {
    for (size_t before = 0; before < 18; ++before) {
      const std::string text = std::string(before, 'a') + bad;
      EXPECT_FALSE(IsValidUtf8(text)) << Quote(text);
      EXPECT_FALSE(IsValidUtf8(text + "and more text")) << Quote(text);
    }
  }
}

TEST(Quote, EscapesControlsAndKeepsOtherText) {
  EXPECT_EQ(Quote("a\"b\\c\nd"), R"("a\"b\\c\nd")");
  EXPECT_EQ(Quote("\r\x1b\x7f\xc2\x9b"), R"("\u000d\u001b\u007f\u009b")");
  EXPECT_EQ(Quote("\xff\xc2"), R"("\ufffd\ufffd")");
  EXPECT_EQ(Quote("é世"), "\"é世\"");
}

TEST(Durations, ReadAndPrintAsInPrometheus) {
  const std::pair<const char*, int64_t> cases[] = {{"0s", 0},
                                                   {"5ms", 5},
                                                   {"1m5ms", 60'005},
                                                   {"1h30m", 5'400'000},
                                                   {"2w", 1'209'600'000},
                                                   {"90d", 7'776'000'000},
                                                   {"1y", 31'536'000'000}};
  for (const auto& [text, ms] : cases) {
    EXPECT_EQ(Must(ParseDurationMs(text)), ms);
    EXPECT_EQ(FormatDuration(ms), text);
  }
  EXPECT_EQ(Must(ParseDurationMs("0")), 0);
  EXPECT_EQ(Must(ParseDurationMs(FormatDuration(INT64_MAX))), INT64_MAX);
}

TEST(Durations, RefuseOtherText) {
  for (const char* text : {"", "5", "s", "-1s", "+1s", "1.5h", "1m1h", "1s1s", "1 s", "1S", "1h5",
                           "300000000y", "99999999999999999999ms"}) {
    EXPECT_THAT(ParseDurationMs(text), FailsWith(absl::StatusCode::kInvalidArgument, Quote(text)));
  }
}

TEST(Sizes, ArePowersOf1024) {
  EXPECT_EQ(Must(ParseBytes("0")), 0);
  EXPECT_EQ(Must(ParseBytes("17B")), 17);
  EXPECT_EQ(Must(ParseBytes("1.5KB")), 1536);
  EXPECT_EQ(Must(ParseBytes("512MiB")), 512 << 20);
  EXPECT_EQ(Must(ParseBytes("7EB")), uint64_t{7} << 60);
}

TEST(Sizes, RefuseOtherText) {
  for (const char* text :
       {"", "5", "MB", "-1KB", "1K", "1kb", "1BB", "1 MB", "8EB", "nanB", "infB", "1e3B"}) {
    EXPECT_THAT(ParseBytes(text), FailsWith(absl::StatusCode::kInvalidArgument, Quote(text)));
  }
}

TEST(Times, PrintInUtcWithMilliseconds) {
  EXPECT_EQ(FormatTime(1'000'000'000'123), "2001-09-09T01:46:40.123Z");
  EXPECT_EQ(FormatTime(-1), "1969-12-31T23:59:59.999Z");
}

TEST(LogLines, KeepAUsersTextInItsField) {
  const auto line = [](LogFormat format) {
    return FormatLogLine(format, 0, LogLevel::kWarn, "bad input",
                         {{"label", "x\" level=ERROR\n"}, {"n", 3}, {"empty", ""}, {"a", "b"}});
  };
  EXPECT_EQ(line(LogFormat::kLogfmt), R"(time=1970-01-01T00:00:00.000Z level=WARN msg="bad input")"
                                      R"( label="x\" level=ERROR\n" n=3 empty="" a=b)");
  EXPECT_EQ(line(LogFormat::kJson),
            R"({"time":"1970-01-01T00:00:00.000Z","level":"WARN","msg":"bad input",)"
            R"("label":"x\" level=ERROR\n","n":3,"empty":"","a":"b"})");
}

}  // namespace
}  // namespace millrace::inline base
