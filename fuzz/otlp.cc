// OTLP's requests. For otlp_protobuf the input is a request, or gzip of one; for otlp_json, JSON.

#include "base/text.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "otlp/gunzip.h"
#include "otlp/json.h"
#include "otlp/receiver.h"
#include "otlp/replies.h"
#include "storage/deltas/delta_totals.h"

namespace millrace {
namespace {

constexpr size_t kMaxOtlpBytes = 64 << 10;

storage::StoreContents CheckedExport(const otlp::ExportRequest& request, bool by_default) {
  otlp::CurrentSettings settings;
  if (!by_default) {
    settings.Set({.escapes_names = false,
                  .promote_all_resource_attributes = true,
                  .keep_identifying_resource_attributes = true,
                  .convert_histograms_to_nhcb = true,
                  .promote_scope_metadata = true});
  }
  otlp::Receiver receiver({.max_decoded_bytes = kMaxOtlpBytes}, 5 * kMinuteMs, settings, 1);
  CheckingAppender sink;
  int answers = 0;
  receiver.Export(request, sink, [&answers](const otlp::ExportResult& result) {
    ++answers;
    if (!Succeeded(result.written.status, {kBadInput, kOverLimit})) return;
    if (!IsValidUtf8(otlp::EncodeResponse(result, /*as_json=*/true)))
      ReportFinding("a reply is not UTF-8");
  });
  if (answers != 1) ReportFinding(Cat("a request got ", answers, " answers"));
  Require(storage::ReadContents(storage::DeltaTotals(sink.store).AsCounters()).status());
  return sink.store.contents;
}

void FuzzOtlpProtobuf(std::string_view input) {
  const ExactCopy body(input);
  for (const bool by_default : {true, false})
    CheckedExport({.body = body.view(), .is_gzip = otlp::LooksLikeGzip(input)}, by_default);
}

void FuzzOtlpJson(std::string_view input) {
  const ExactCopy body(input);
  ByteBuffer protobuf;
  if (!Succeeded(otlp::JsonToProtobuf(body.view(), protobuf), {kBadInput})) return;
  if (std::max(input.size(), protobuf.size()) > kMaxOtlpBytes) return;
  const ExactCopy converted(protobuf.view());
  for (const bool by_default : {true, false}) {
    RequireSame("JSON", CheckedExport({.body = body.view(), .is_json = true}, by_default),
                CheckedExport({.body = converted.view()}, by_default));
  }
}

std::vector<std::string> OtlpJsonSeeds() {
  constexpr std::string_view kAttributes = R"([
    {"key":"service.name","value":{"stringValue":"shop"}}, {"key":"9","value":{"intValue":"7"}},
    {"key":"a.b","value":{"arrayValue":{"values":[{"doubleValue":1.5},{"bytesValue":"AA=="}]}}},
    {"key":"a_b","value":{"kvlistValue":{"values":[{"key":"k","value":{"boolValue":true}}]}}}])";
  constexpr std::string_view kExemplars =
      R"("exemplars":[{"asInt":1,"spanId":"0102030405060708","timeUnixNano":5000000}])";
  const std::pair<std::string_view, std::string_view> kinds[] = {
      {"gauge", R"("asDouble":"NaN")"},
      {"sum", R"("asInt":"3")"},
      {"histogram", R"("count":3,"sum":2.5,"bucketCounts":[1,2],"explicitBounds":[0.5])"},
      {"exponentialHistogram",
       R"("count":4,"scale":9,"zeroCount":1,"positive":{"offset":-1,"bucketCounts":[1,2]})"},
      {"summary", R"("count":1,"quantileValues":[{"quantile":0.5,"value":2}])"}};
  std::vector<std::string> seeds;
  for (const auto& [kind, fields] : kinds) {
    const auto point = [&, contents = fields](int seconds) {
      return Cat(R"({"startTimeUnixNano":"1000000000","timeUnixNano":")", seconds, R"(000000000",)",
                 kExemplars, ",", contents, "}");
    };
    for (const int temporality : {1, 2}) {
      seeds.push_back(
          Cat(R"({"resourceMetrics":[{"resource":{"attributes":)", kAttributes,
              R"(},"scopeMetrics":[{"scope":{"name":"s"},"metrics":[{"name":"a.b","unit":"By/s",")",
              kind, R"(":{"isMonotonic":true,"aggregationTemporality":)", temporality,
              R"(,"dataPoints":[)", point(60), ",", point(900), "]}}]}]}]}"));
    }
  }
  return seeds;
}

std::vector<std::string> OtlpProtobufSeeds() {
  std::vector<std::string> seeds = OtlpJsonSeeds();
  for (std::string& seed : seeds) {
    ByteBuffer protobuf;
    Require(otlp::JsonToProtobuf(seed, protobuf));
    seed = protobuf.view();
  }
  // An empty request in gzip.
  seeds.push_back(std::string("\x1f\x8b\x08\0\0\0\0\0\0\x03\x03", 11) + std::string(9, '\0'));
  return seeds;
}

}  // namespace

const FuzzTarget kOtlpJsonTarget = {"otlp_json", FuzzOtlpJson, OtlpJsonSeeds};
const FuzzTarget kOtlpProtobufTarget = {"otlp_protobuf", FuzzOtlpProtobuf, OtlpProtobufSeeds, true};

}  // namespace millrace
