// The requests of Thanos's services. The first byte chooses one of the four methods, and the rest
// is its message, which may be in snappy frames.

#include <array>
#include <bit>

#include "base/crc32c.h"
#include "base/text.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/seed_message.h"
#include "fuzz/target.h"
#include "model/regex_scope.h"
#include "model/testing/label_text.h"
#include "thanos/snappy_frames.h"
#include "thanos/store_answers.h"
#include "thanos/tenant_writer.h"

namespace millrace {
namespace {

constexpr size_t kMaxGrpcBytes = 64 << 10;
constexpr std::array kStoreMethods = {thanos::StoreMethod::kSeries,
                                      thanos::StoreMethod::kLabelNames,
                                      thanos::StoreMethod::kLabelValues};

std::string InSnappyFrames(std::string_view message) {
  constexpr size_t kBytesInAFrame = 100;
  ByteBuffer framed;
  framed.append(std::string_view("\xff\x06\0\0sNaPpY", 10));
  for (size_t at = 0; at < message.size(); at += kBytesInAFrame) {
    const std::string_view part = message.substr(at, kBytesInAFrame);
    const std::string block = SnappyCompressed(part);
    PutFixed(framed, static_cast<uint32_t>((sizeof(uint32_t) + block.size()) << 8));
    PutFixed(framed, static_cast<uint32_t>(std::rotr(Crc32c(part), 15) + 0xa282ead8));
    framed.append(std::string_view(block));
  }
  return std::string(framed.view());
}

storage::StoreContents CheckedTenantWrite(std::string_view message) {
  CheckingAppender sink;
  int answers = 0;
  storage::WriteStats stats(nullptr);
  thanos::TenantWriter writer({.max_decoded_bytes = kMaxGrpcBytes}, stats);
  writer.Write(message, "client", sink, [&answers](const absl::Status& status) {
    Succeeded(status, {kBadInput, absl::StatusCode::kAlreadyExists});
    ++answers;
  });
  if (answers != 1) ReportFinding(Cat("a write got ", answers, " answers"));
  for (const auto& [labels, series] : sink.store.contents) {
    if (LabelValue(labels.view(), kTenantLabel).empty())
      ReportFinding(Cat(FormatLabels(labels.view()), " has no tenant"));
  }
  return sink.store.contents;
}

// With labels that the node's own one renames, and that change their order if one is left out.
storage::ModelStore StoreBehindThanos() {
  storage::ModelStore store;
  for (Timestamp time = 0;
       const char* text : {"up", R"(up{a="1",z="2"})", R"(up{a="2",z="1"})", R"(up{node="old"})"})
    store.contents[LabelsOf(text)].samples[time++] = storage::FloatSample(1);
  return store;
}

void CheckStoreRead(thanos::StoreMethod method, std::string_view message) {
  static const storage::ModelStore store = StoreBehindThanos();
  static const Labels external = LabelsOf(R"({node="n"})");
  const RegexScope regexes;
  const absl::StatusOr<thanos::StoreRequest> request = thanos::DecodeStoreRequest(method, message);
  if (!Succeeded(request.status(), {kBadInput, kOverLimit})) return;
  const auto check = [](std::string_view answer) {
    remote::FieldReader fields(answer);
    while (fields.Next()) continue;
    if (!fields.ok()) ReportFinding("an answer is not protobuf");
    return absl::OkStatus();
  };
  if (method == thanos::StoreMethod::kSeries) {
    Succeeded(thanos::AnswerSeries(store, external.view(), *request, {}, check), {kBadInput});
  } else {
    Require(check(Require(thanos::AnswerLabels(store, external.view(), *request, {})).view()));
  }
}

void FuzzGrpcRequest(std::string_view input) {
  const size_t method = TakeByte(input) % (kStoreMethods.size() + 1);
  const ExactCopy sent(input);
  ByteBuffer scratch;
  const auto expanded = thanos::ExpandIfFramed(sent.view(), kMaxGrpcBytes, "--limit", scratch);
  if (!Succeeded(expanded.status(), {kBadInput, kOverLimit})) return;
  const ExactCopy message(*expanded);
  const ExactCopy framed(InSnappyFrames(message.view()));
  RequireEqual("the frames",
               Require(thanos::ExpandIfFramed(framed.view(), kMaxGrpcBytes, "--limit", scratch)),
               message.view());
  if (method < kStoreMethods.size()) return CheckStoreRead(kStoreMethods[method], message.view());
  RequireSame("a framed write", CheckedTenantWrite(framed.view()), CheckedTenantWrite(sent.view()));
}

std::vector<std::string> GrpcRequestSeeds() {
  const auto label = [](std::string_view name, std::string_view value) {
    return SeedMessage().Text(1, name).Text(2, value).bytes;
  };
  SeedMessage series;
  series.Text(1, label(kMetricNameLabel, "up")).Text(1, label(kTenantLabel, "sent"));
  series.Text(2, SeedMessage().Number(1, 1, remote::kWireFixed64).Number(2, 1000).bytes);
  const std::string tenant = SeedMessage().Text(1, series.bytes).Text(2, "b").bytes;
  const std::string matcher = SeedMessage().Number(1, 2).Text(2, "a").Text(3, "|1|2").bytes;
  // In the order of the methods.
  const std::array messages = {
      SeedMessage().Number(2, 9).Text(3, matcher).Text(14, "a").Number(15, 3).Number(16, 2).bytes,
      SeedMessage().Number(4, 9).Text(6, matcher).Text(7, "a").Number(8, 3).bytes,
      SeedMessage().Text(1, "z").Number(5, 9).Text(7, matcher).Text(8, "a").Number(9, 3).bytes,
      SeedMessage().Text(1, series.bytes).Text(2, "a").Number(3, 1).Text(4, tenant).bytes};
  std::vector<std::string> seeds;
  for (char method = 0; const std::string& message : messages) {
    seeds.push_back(method + message);
    seeds.push_back(method++ + InSnappyFrames(message));
  }
  return seeds;
}

}  // namespace

const FuzzTarget kGrpcRequestTarget = {"grpc_request", FuzzGrpcRequest, GrpcRequestSeeds, true};

}  // namespace millrace
