#include <snappy.h>

#include <optional>

#include <protozero/pbf_reader.hpp>

#include "base/text.h"
#include "remote/read_handler.h"

namespace millrace {
namespace {

// A few bytes on the wire become a compiled expression or a selection, so size alone is no bound.
constexpr size_t kMaxQueriesAndMatchers = 10'000;

constexpr uint32_t ReadVarintField(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr uint32_t ReadBytesField(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

std::string_view ReadFieldText(protozero::pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

// The methods throw protozero::exception on broken protobuf.
class ReadRequestParser {
 public:
  explicit ReadRequestParser(const ReadLimits& limits) : limits_(limits) {}

  absl::StatusOr<ReadRequest> Parse(protozero::pbf_reader message) {
    ReadRequest request;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case ReadBytesField(1): {
          MR_TRY(CountPart());
          absl::StatusOr<ReadQuery> query = ParseQuery(message.get_message());
          if (!query.ok())
            return Annotate(query.status(), Cat("query ", request.queries.size() + 1));
          request.queries.push_back(*std::move(query));
          break;
        }
        case ReadVarintField(2):
          Accept(message.get_enum());
          break;
        case ReadBytesField(2):
          for (const int32_t type : message.get_packed_enum()) Accept(type);
          break;
        default:
          message.skip();
      }
    }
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

  absl::StatusOr<ReadQuery> ParseQuery(protozero::pbf_reader message) {
    ReadQuery query{.range = {0, 0}};
    TimeRange hinted;
    size_t matcher_bytes = 0;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case ReadVarintField(1):
          query.range.min = message.get_int64();
          break;
        case ReadVarintField(2):
          query.range.max = message.get_int64();
          break;
        case ReadBytesField(3): {
          MR_TRY(CountPart());
          MR_ASSIGN(Matcher matcher, ParseMatcher(message.get_message(), matcher_bytes));
          query.selector.push_back(std::move(matcher));
          break;
        }
        case ReadBytesField(4):
          ParseHints(message.get_message(), hinted);
          break;
        default:
          message.skip();
      }
    }
    query.range = query.range.Intersect(hinted);
    return query;
  }

  absl::StatusOr<Matcher> ParseMatcher(protozero::pbf_reader message, size_t& query_bytes) const {
    int32_t type = 0;
    std::string_view name;
    std::string_view value;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case ReadVarintField(1):
          type = message.get_enum();
          break;
        case ReadBytesField(2):
          name = ReadFieldText(message);
          break;
        case ReadBytesField(3):
          value = ReadFieldText(message);
          break;
        default:
          message.skip();
      }
    }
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
  static void ParseHints(protozero::pbf_reader message, TimeRange& hinted) {
    while (message.next()) {
      switch (message.tag_and_type()) {
        case ReadVarintField(3):
          hinted.min = message.get_int64();
          break;
        case ReadVarintField(4):
          hinted.max = message.get_int64();
          break;
        default:
          message.skip();
      }
    }
    if (hinted.min == 0) hinted.min = kMinTime;
    if (hinted.max == 0) hinted.max = kMaxTime;
  }

  const ReadLimits& limits_;
  size_t parts_ = 0;
  bool names_types_ = false;
  std::optional<ReadForm> form_;
};

}  // namespace

absl::StatusOr<ReadRequest> DecodeReadRequest(std::string_view body, const ReadLimits& limits) {
  size_t size = 0;
  if (snappy::GetUncompressedLength(body.data(), body.size(), &size) &&
      size > limits.max_request_bytes) {
    return absl::OutOfRangeError(Cat("the request decodes to ", size, " bytes, over the limit of ",
                                     limits.max_request_bytes));
  }
  std::string message;
  if (!snappy::IsValidCompressedBuffer(body.data(), body.size()) ||
      !snappy::Uncompress(body.data(), body.size(), &message)) {
    return absl::InvalidArgumentError("the request is not a valid snappy block");
  }
  try {
    return ReadRequestParser(limits).Parse(protozero::pbf_reader(message));
  } catch (const protozero::exception& error) {
    return absl::InvalidArgumentError(Cat("the request is not valid protobuf: ", error.what()));
  }
}

}  // namespace millrace
