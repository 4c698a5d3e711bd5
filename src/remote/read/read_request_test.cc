#include <snappy.h>

#include "base/testing/status_matchers.h"
#include "model/selector_text.h"
#include "model/testing/label_text.h"
#include "remote/read/read_handler.h"
#include "remote/testing/remote_v1.pb.h"

namespace millrace::remote {
namespace {

absl::StatusOr<ReadRequest> DecodeRawRead(const std::string& raw, const ReadLimits& limits = {}) {
  std::string body;
  snappy::Compress(raw.data(), raw.size(), &body);
  return DecodeReadRequest(body, limits);
}

oracle::Query& AddReadQuery(oracle::ReadRequest& request, std::string_view selector,
                            TimeRange range) {
  oracle::Query& query = *request.add_queries();
  query.set_start(range.min);
  query.set_end(range.max);
  for (const Matcher& matcher : SelectorOf(selector)) {
    oracle::Matcher& field = *query.add_matchers();
    field.set_type(static_cast<int>(matcher.type()));
    field.set_name(matcher.name());
    field.set_value(matcher.value());
  }
  return query;
}

TEST(ReadRequest, HasEachQuerysMatchersAndRange) {
  constexpr std::string_view kSelector = R"({a="1", b!="", c=~"x|y", d!~"z.*"})";
  oracle::ReadRequest message;
  AddReadQuery(message, kSelector, {kMinTime, kMaxTime});
  AddReadQuery(message, "up", {0, 0});
  const ReadRequest request = Must(DecodeRawRead(message.SerializeAsString() + "\x78\x01"));
  ASSERT_EQ(request.queries.size(), 2);
  EXPECT_EQ(FormatSelector(request.queries[0].selector), FormatSelector(SelectorOf(kSelector)));
  EXPECT_EQ(request.queries[0].range, (TimeRange{kMinTime, kMaxTime}));
  EXPECT_EQ(request.queries[1].range, (TimeRange{0, 0}));
}

TEST(ReadRequest, TakesTheFirstResponseTypeThatItKnows) {
  EXPECT_EQ(Must(DecodeRawRead("")).form, ReadForm::kSamples);
  EXPECT_EQ(Must(DecodeRawRead({"\x12\x03\x07\x01\x00", 5})).form, ReadForm::kStreamedChunks);
  EXPECT_EQ(Must(DecodeRawRead({"\x10\x00\x10\x01", 4})).form, ReadForm::kSamples);
  EXPECT_THAT(DecodeRawRead("\x10\x07"),
              FailsWith(absl::StatusCode::kInvalidArgument, "response type"));
}

TEST(ReadRequest, HintsNarrowTheRangeWhereTheyAreSet) {
  const auto range_with = [](TimeRange hinted) {
    oracle::ReadRequest message;
    oracle::Hints& hints = *AddReadQuery(message, "up", {-100, 200}).mutable_hints();
    hints.set_func("rate");
    hints.set_start(hinted.min);
    hints.set_end(hinted.max);
    return Must(DecodeRawRead(message.SerializeAsString())).queries[0].range;
  };
  EXPECT_EQ(range_with({120, 150}), (TimeRange{120, 150}));
  EXPECT_EQ(range_with({-500, 900}), (TimeRange{-100, 200}));
  EXPECT_EQ(range_with({0, 0}), (TimeRange{-100, 200}));
  EXPECT_EQ(range_with({120, 0}), (TimeRange{120, 200}));
}

TEST(ReadRequest, BadInputIsRefusedWithItsCause) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(DecodeReadRequest("", {}), FailsWith(kInvalid, "snappy"));
  EXPECT_THAT(DecodeReadRequest("\x05xy", {}), FailsWith(kInvalid, "snappy"));
  EXPECT_THAT(DecodeRawRead("\x0a\x05\x08"), FailsWith(kInvalid, "protobuf"));

  oracle::ReadRequest message;
  AddReadQuery(message, "up", {});
  oracle::Matcher& matcher = *AddReadQuery(message, R"({a="("})", {}).mutable_matchers(0);
  matcher.set_type(2);
  EXPECT_THAT(DecodeRawRead(message.SerializeAsString()), FailsWith(kInvalid, "query 2"));
  matcher.set_type(4);
  EXPECT_THAT(DecodeRawRead(message.SerializeAsString()), FailsWith(kInvalid, "matcher type 4"));
}

TEST(ReadRequest, SkipsAnUnknownGroup) {
  EXPECT_EQ(Must(DecodeRawRead("\x7b\x08\x01\x7c\x10\x01")).form, ReadForm::kStreamedChunks);
}

TEST(ReadRequest, ABrokenPartIsNamed) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(DecodeRawRead("\x12\x01\x80"), FailsWith(kInvalid, "field of the request"));
  EXPECT_THAT(DecodeRawRead("\x0a\x01\x08"), FailsWith(kInvalid, "field of the query"));
  EXPECT_THAT(DecodeRawRead("\x0a\x03\x1a\x01\x08"), FailsWith(kInvalid, "field of the matcher"));
  EXPECT_THAT(DecodeRawRead("\x0a\x03\x22\x01\x08"), FailsWith(kInvalid, "field of the hints"));
}

TEST(ReadRequest, ALimitIsNamed) {
  constexpr auto kOver = absl::StatusCode::kOutOfRange;
  oracle::ReadRequest message;
  AddReadQuery(message, R"({abc="def", g="h"})", {});
  const std::string raw = message.SerializeAsString();
  EXPECT_OK(DecodeRawRead(raw, {.max_request_bytes = raw.size(), .max_query_bytes = 8}));
  EXPECT_THAT(DecodeRawRead(raw, {.max_request_bytes = 9}), FailsWith(kOver, "limit of 9"));
  EXPECT_THAT(DecodeRawRead(raw, {.max_query_bytes = 7}), FailsWith(kOver, "--query.max-bytes"));
  while (message.queries_size() < 10'000) message.add_queries();
  EXPECT_THAT(DecodeRawRead(message.SerializeAsString()), FailsWith(kOver, "queries and matchers"));
}

}  // namespace
}  // namespace millrace::remote
