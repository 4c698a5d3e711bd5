#include "thanos/store_request.h"

#include "base/text.h"
#include "remote/write/write_rows.h"
#include "thanos/external_labels.h"

namespace millrace::thanos {
namespace {

// The three requests number the same things differently. No field has the number 0.
struct StoreFieldNumbers {
  uint32_t min_time = 0;
  uint32_t max_time = 0;
  uint32_t matcher = 0;
  uint32_t replica_label = 0;
  uint32_t limit = 0;
  uint32_t label = 0;
  uint32_t skip_chunks = 0;
  uint32_t batch_size = 0;
};

constexpr StoreFieldNumbers NumbersOf(StoreMethod method) {
  if (method == StoreMethod::kSeries) return {1, 2, 3, 14, 15, 0, 8, 16};
  if (method == StoreMethod::kLabelNames) return {3, 4, 6, 7, 8};
  return {4, 5, 7, 8, 9, 1};
}

absl::Status AddStoreMatcher(std::string_view message, Selector& selector) {
  // A few bytes on the wire become a compiled expression, so size alone is no bound.
  constexpr size_t kMaxMatchers = 10'000;
  if (selector.size() == kMaxMatchers)
    return absl::OutOfRangeError(
        Cat("the request is over the limit of ", kMaxMatchers, " matchers"));
  uint64_t type = 0;
  LabelView label;
  remote::FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == remote::FieldTag(1, remote::kWireVarint)) type = fields.number();
    if (fields.tag() == remote::FieldTag(2, remote::kWireBytes)) label.name = fields.bytes();
    if (fields.tag() == remote::FieldTag(3, remote::kWireBytes)) label.value = fields.bytes();
  }
  if (!fields.ok()) return remote::BrokenProtobuf("matcher");
  if (type > static_cast<uint64_t>(MatchType::kNotRegex))
    return absl::InvalidArgumentError(Cat("matcher type ", type, " is unknown"));
  MR_ASSIGN(Matcher matcher,
            Matcher::Create(static_cast<MatchType>(type), label.name, label.value));
  selector.push_back(std::move(matcher));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoreRequest> DecodeStoreRequest(StoreMethod method, std::string_view message) {
  const StoreFieldNumbers numbers = NumbersOf(method);
  StoreRequest request;
  remote::FieldReader fields(message);
  while (fields.Next()) {
    const uint32_t number = fields.tag() >> 3;
    if ((fields.tag() & 7) == remote::kWireVarint) {
      const auto value = static_cast<int64_t>(fields.number());
      if (number == numbers.min_time) request.range.min = value;
      if (number == numbers.max_time) request.range.max = value;
      if (number == numbers.limit && value > 0) request.limit = value;
      if (number == numbers.skip_chunks) request.skip_chunks = value != 0;
      if (number == numbers.batch_size && value > 0) request.batch_size = value;
    } else if ((fields.tag() & 7) == remote::kWireBytes) {
      if (number == numbers.matcher) MR_TRY(AddStoreMatcher(fields.bytes(), request.selector));
      if (number == numbers.replica_label) request.replica_labels.emplace_back(fields.bytes());
      if (number == numbers.label) request.label = fields.bytes();
    }
  }
  if (!fields.ok()) return remote::BrokenProtobuf("request");
  if (method == StoreMethod::kLabelValues && request.label.empty())
    return absl::InvalidArgumentError("the request names no label");
  // Whatever this node's state: Query may not have learned yet that a resync is over.
  std::erase_if(request.selector, [&request](const Matcher& matcher) {
    if (matcher.name() != kResyncingLabel) return false;
    request.asks_synced_node = matcher.Matches("");  // Query's own matcher comes last.
    return true;
  });
  return request;
}

}  // namespace millrace::thanos
