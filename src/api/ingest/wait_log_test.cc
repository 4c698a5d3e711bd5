#include "api/ingest/wait_log.h"

#include <absl/strings/str_split.h>

#include "api/ingest/import_appenders.h"
#include "api/ingest/otlp_route.h"
#include "api/ingest/write_route.h"
#include "base/testing/status_matchers.h"

namespace millrace::api {
namespace {

// A store that refuses every write, and the client that gets the reply.
class RefusedWrites : public ::testing::Test,
                      public storage::Appender,
                      public http::ResponseWriter {
 protected:
  void Write(storage::WriteBatch&, Done done) override { done({.status = refusal_}); }

  void Reply(const http::Response& response) override { EXPECT_EQ(response.status(), 503); }
  absl::Status Stream(const http::Response&, std::string_view, http::Deadline) override {
    return absl::UnimplementedError("");
  }
  void EndStream() override {}
  void Abort() override {}
  const std::atomic<bool>& cancelled() const override { return cancelled_; }

  // What a hundred writes log.
  std::vector<std::string> LinesOf(absl::Status refusal, absl::FunctionRef<void()> write) {
    refusal_ = std::move(refusal);
    ConfigureLog(LogLevel::kInfo, LogFormat::kLogfmt);
    ::testing::internal::CaptureStderr();
    for (int i = 0; i < 100; ++i) write();
    return absl::StrSplit(::testing::internal::GetCapturedStderr(), '\n', absl::SkipEmpty());
  }
  void ExpectFewWarningsOfWaits(absl::FunctionRef<void()> write) {
    using namespace ::testing;  // NOLINT(google-build-using-namespace)
    EXPECT_THAT(LinesOf(storage::BackfillMustWait("later"), write),
                AllOf(SizeIs(AllOf(Gt(0), Lt(50))),
                      Each(ContainsRegex("level=(warn|WARN) .*a write must wait.*later"))));
  }
  void ExpectErrorsOfFailures(absl::FunctionRef<void()> write) {
    EXPECT_THAT(LinesOf(absl::UnavailableError("broken"), write),
                ::testing::Contains(::testing::ContainsRegex("level=(error|ERROR) .*broken")));
  }

  MetricRegistry registry_;
  storage::WriteStats stats_{&registry_};
  tenancy::TenantAppender tenant_{*this, {}};

 private:
  absl::Status refusal_;
  std::atomic<bool> cancelled_ = false;
};

TEST_F(RefusedWrites, OfRemoteWriteAreWarningsIfTheyOnlyWait) {
  WriteRoute route({}, 1, stats_);
  // Snappy's form of an empty request.
  const auto write = [&] { route.Write(tenant_, {.body = std::string_view("\0", 1)}, *this); };
  ExpectFewWarningsOfWaits(write);
  ExpectErrorsOfFailures(write);
}

TEST_F(RefusedWrites, OfOtlpAreWarningsIfTheyOnlyWait) {
  const otlp::CurrentSettings settings;
  OtlpRoute route({}, kMinuteMs, settings, 1, stats_);
  const std::vector<http::HeaderView> headers = {{"Content-Type", "application/json"}};
  const std::string_view body = R"({"resourceMetrics": [{"scopeMetrics": [{"metrics": [
      {"name": "m", "gauge": {"dataPoints": [{"timeUnixNano": "1000000", "asInt": "1"}]}}]}]}]})";
  const auto write = [&] { route.Export(tenant_, {.headers = headers, .body = body}, *this); };
  ExpectFewWarningsOfWaits(write);
  ExpectErrorsOfFailures(write);
}

TEST_F(RefusedWrites, OfAnImportAreWarningsIfTheyOnlyWait) {
  WaitLog log;
  WaitLoggingAppender logging(*this, log, "client");
  storage::WriteBatch batch;
  ExpectFewWarningsOfWaits([&] {
    logging.Write(batch, [](const storage::WriteResult& result) {
      EXPECT_TRUE(storage::IsBackfillWait(result.status));
    });
  });
}

}  // namespace
}  // namespace millrace::api
