// Replies that a client reads, and single values. The first byte says what the rest is:
//
//   X  XML from S3 or STS
//   Q  the answer to a query
//   I  the reply to an import
//   H  a header that names a user or tenants
//   otherwise the value of a flag or a parameter, which is tried as each kind

#include <algorithm>

#include "api/query/query_parameters.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "cli/query/query_output.h"
#include "cli/transfer/server_reply.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "http/auth/credentials.h"
#include "objstore/bucket_config.h"
#include "objstore/s3/xml.h"
#include "storage/dedup/dropped_labels.h"

namespace millrace {
namespace {

void CheckXml(std::string_view text) {
  const absl::StatusOr<objstore::XmlElement> root = objstore::XmlElement::Parse(text);
  if (Succeeded(root.status(), {absl::StatusCode::kUnavailable})) MR_CHECK(!root->name.empty());
}

void CheckQueryAnswer(const std::string& body) {
  const absl::StatusOr<cli::QueryAnswer> answer = cli::ParseQueryAnswer(200, body);
  if (!Succeeded(answer.status(), {absl::StatusCode::kUnknown})) return;
  const std::string printed = Cat(cli::AnswerAsTable(*answer), cli::AnswerAsPlot(*answer, {}),
                                  cli::AnswerAsCsv(*answer, /*for_terminal=*/true));
  MR_CHECK(IsValidUtf8(printed));
  MR_CHECK(std::ranges::none_of(printed, [](uint8_t c) { return c < ' ' && c != '\n'; }));
}

void CheckImportReply(const std::string& body) {
  const cli::ServerReply reply = cli::ParseServerReply(400, body);
  MR_CHECK(reply.expired <= reply.refused);
  reply.ages.FirstLoss();
  if (reply.held) reply.ages.CountExpired(*reply.held);
}

void CheckAccessHeader(std::string_view value) {
  static const http::Credentials credentials({{"user", "hash"}}, {{"name", http::Sha256("token")}});
  if (credentials.Identify(value).principal != nullptr)
    MR_CHECK(value.ends_with(" token") || EqualsIgnoreCase(value.substr(0, 6), "Basic "));
  const http::HeaderView header = {"X-Scope-OrgID", value};
  const absl::StatusOr<http::TenantNames> tenants = http::NamedTenants({&header, 1});
  if (!Succeeded(tenants.status(), {kBadInput})) return;
  MR_CHECK(!tenants->empty());  // That would be the whole store.
  for (const std::string& name : *tenants) Require(http::CheckTenantName(name));
}

void CheckValue(std::string_view text) {
  if (const auto ms = ParseDurationMs(text); Succeeded(ms.status(), {kBadInput}))
    MR_CHECK(*ms >= 0 && Require(ParseDurationMs(FormatDuration(*ms))) == *ms);
  if (const auto bytes = ParseBytes(text); Succeeded(bytes.status(), {kBadInput}))
    MR_CHECK(*bytes <= INT64_MAX);
  if (const auto time = api::ParseQueryTime(text); Succeeded(time.status(), {kBadInput}))
    MR_CHECK(Require(api::ParseQueryTime(FormatTime(*time))) == *time);
  Succeeded(api::ParseDurationNs(text).status(), {kBadInput});
  Succeeded(storage::DroppedLabel::Parse(text).status(), {kBadInput});
  Succeeded(objstore::ParseBucketAddress(text, [](const char*) { return ""; }).status(),
            {kBadInput});
  api::ParseInteger(text);
  ParseListenAddress(text);
  if (IsValidUtf8(text)) MR_CHECK(IsValidUtf8(api::UnescapeName(text)));
}

void FuzzShortText(std::string_view input) {
  const auto kind = static_cast<char>(TakeByte(input));
  if (kind == 'X') return CheckXml(input);
  if (kind == 'Q') return CheckQueryAnswer(std::string(input));
  if (kind == 'I') return CheckImportReply(std::string(input));
  kind == 'H' ? CheckAccessHeader(input) : CheckValue(input);
}

std::vector<std::string> ShortTextSeeds() {
  return {
      ("X <?xml version=\"1.0\" encoding=\"UTF-8\"?><ListBucketResult xmlns=\"a\"><Contents>"
       "<Key>a&amp;&#98;</Key><Size>1</Size></Contents><E/></ListBucketResult>"),
      "X<!DOCTYPE a [<!ENTITY e \"<b>c</b>\">]><a>&e;<![CDATA[d]]></a>",
      (R"(Q{"status":"success","infos":["i"],"data":{"resultType":"matrix","result":[)"
       R"({"metric":{"__name__":"m","a":"\u001b"},"values":[[1.5,"1"],[9,"-2e3"],[3,"+Inf"]],)"
       R"("histograms":[[4,{"count":"1","sum":"2","buckets":[[0,"1","2","1"]]}]]}]}})"),
      R"(Q{"status":"success","data":{"resultType":"string","result":[1,"=a,\""]}})",
      R"(Q{"status":"error","error":"e"})",
      (R"(I{"status":"error","error":"e","data":{"storeId":"s","startTime":1,"stored":2,)"
       R"("refused":3,"expired":1,"skipped":0,"readToEnd":true,"series":["m"],"warnings":["w"],)"
       R"("refusals":[{"line":1,"error":"e","expired":true,"file":"f"}],"ages":{"sizeCutoff":0,)"
       R"("countedFrom":9,"groups":[{"keepMs":5,"samples":1,"minTime":1,"maxTime":2}]}}})"),
      "HBearer token",
      "HBasic dXNlcjp0b2tlbg==",
      "Ha|b.c",
      "V1y2w3d4h5m6s7ms",
      "V1.5GiB",
      "V2026-04-03T12:30:00.25+02:00",
      "V-1.5e9",
      "V[::1]:9090",
      "Vs3://bucket/prefix/",
      "Vreplica=a",
      "VU__a_2e_b__c"};
}

}  // namespace

const FuzzTarget kShortTextTarget = {"short_text", FuzzShortText, ShortTextSeeds};

}  // namespace millrace
