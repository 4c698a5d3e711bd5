#include <optional>

#include "base/text.h"
#include "remote/proto/field_reader.h"
#include "remote/read/read_handler.h"
#include "remote/write/decompressor.h"

namespace millrace::remote {
namespace {

// A few bytes of a request can cause a regex compilation or an index search, so a limit on its size
// does not bound the work.
constexpr size_t kMaxQueriesAndMatchers = 10'000;

absl::Status CheckWellFormed(const FieldReader& fields, std::string_view message_name) {
  if (fields.ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("broken protobuf: a field of the ", message_name, " is cut short or malformed"));
}

class ReadRequestParser {
 public:
  explicit ReadRequestParser(const ReadLimits& limits) : limits_(limits) {}

  absl::StatusOr<ReadRequest> Parse(FieldReader message) {
    ReadRequest request;
    while (message.Next()) {
      switch (message.tag()) {
        case FieldTag(1, kWireBytes): {
          MR_TRY(CountPart());
          absl::StatusOr<ReadQuery> query = ParseQuery(FieldReader(message.bytes()));
          if (!query.ok())
            return Annotate(query.status(), Cat("query ", request.queries.size() + 1));
          request.queries.push_back(*std::move(query));
          break;
        }
        case FieldTag(2, kWireVarint):
        case FieldTag(2, kWireBytes):
          message.ForEachNumber<kWireVarint>(
              [this](uint64_t type) { Accept(static_cast<int32_t>(type)); });
          break;
      }
    }
    MR_TRY(CheckWellFormed(message, "request"));
    if (names_types_ && !form_) {
      return absl::InvalidArgumentError(
          "no accepted response type is SAMPLES (0) or STREAMED_XOR_CHUNKS (1)");
    }
    request.form = form_.value_or(ReadForm::kSamples);
    return request;
  }

 private:
  void Accept(int32_t type) {
    names_types_ = true;
    if (!form_ && type == 0) form_ = ReadForm::kSamples;
    if (!form_ && type == 1) form_ = ReadForm::kStreamedChunks;
  }

  absl::Status CountPart() {
    if (++parts_ <= kMaxQueriesAndMatchers) return absl::OkStatus();
    return absl::OutOfRangeError(
        Cat("the request is over the limit of ", kMaxQueriesAndMatchers, " queries and matchers"));
  }

  absl::StatusOr<ReadQuery> ParseQuery(FieldReader message) {
    ReadQuery query{.range = {0, 0}};
    TimeRange hinted;
    size_t matcher_bytes = 0;
    while (message.Next()) {
      switch (message.tag()) {
        case FieldTag(1, kWireVarint):
          query.range.min = static_cast<Timestamp>(message.number());
          break;
        case FieldTag(2, kWireVarint):
          query.range.max = static_cast<Timestamp>(message.number());
          break;
        case FieldTag(3, kWireBytes): {
          MR_TRY(CountPart());
          MR_ASSIGN(Matcher matcher, ParseMatcher(FieldReader(message.bytes()), matcher_bytes));
          query.selector.push_back(std::move(matcher));
          break;
        }
        case FieldTag(4, kWireBytes):
          MR_TRY(ParseHints(FieldReader(message.bytes()), hinted));
          break;
      }
    }
    MR_TRY(CheckWellFormed(message, "query"));
    query.range = query.range.Intersect(hinted);
    return query;
  }

  absl::StatusOr<Matcher> ParseMatcher(FieldReader message, size_t& query_bytes) const {
    int32_t type = 0;
    std::string_view name;
    std::string_view value;
    while (message.Next()) {
      if (message.tag() == FieldTag(1, kWireVarint)) type = static_cast<int32_t>(message.number());
      if (message.tag() == FieldTag(2, kWireBytes)) name = message.bytes();
      if (message.tag() == FieldTag(3, kWireBytes)) value = message.bytes();
    }
    MR_TRY(CheckWellFormed(message, "matcher"));
    if (type < 0 || type > static_cast<int32_t>(MatchType::kNotRegex)) {
      return absl::InvalidArgumentError(Cat("matcher type ", type, " is unknown"));
    }
    query_bytes += name.size() + value.size();
    if (query_bytes > limits_.max_query_bytes) {
      return absl::OutOfRangeError(Cat("the matchers are over the limit of ",
                                       limits_.max_query_bytes, " bytes (--query.max-bytes)"));
    }
    return Matcher::Create(static_cast<MatchType>(type), name, value);
  }

  // Prometheus gives a query the range of its whole PromQL expression, and hints what this one
  // selector needs. A bound of zero is one that the client did not set.
  static absl::Status ParseHints(FieldReader message, TimeRange& hinted) {
    while (message.Next()) {
      const auto time = static_cast<Timestamp>(message.number());
      if (message.tag() == FieldTag(3, kWireVarint)) hinted.min = time;
      if (message.tag() == FieldTag(4, kWireVarint)) hinted.max = time;
    }
    if (hinted.min == 0) hinted.min = kMinTime;
    if (hinted.max == 0) hinted.max = kMaxTime;
    return CheckWellFormed(message, "hints");
  }

  const ReadLimits& limits_;
  size_t parts_ = 0;
  bool names_types_ = false;
  std::optional<ReadForm> form_;
};

}  // namespace

absl::StatusOr<ReadRequest> DecodeReadRequest(std::string_view body, const ReadLimits& limits) {
  if (body.empty()) return absl::InvalidArgumentError("broken snappy: the body is empty");
  Decompressor decompressor(limits.max_request_bytes, "fixed for remote read");
  MR_ASSIGN(const std::string_view message, decompressor.Snappy(body));
  return ReadRequestParser(limits).Parse(FieldReader(message));
}

}  // namespace millrace::remote
