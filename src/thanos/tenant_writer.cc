#include "thanos/tenant_writer.h"

#include <memory>

#include "base/mutex.h"
#include "base/text.h"
#include "remote/write/write_rows.h"
#include "thanos/snappy_frames.h"

namespace millrace::thanos {
namespace {

constexpr size_t kMaxTenants = 100'000;

struct TenantSeries {
  std::string_view tenant;
  std::string_view message;  // Its field 1 holds the series.
};

// A request has series and a tenant of its own, or a list of messages that each have both.
absl::Status SplitByTenant(std::string_view message, bool is_request,
                           std::vector<TenantSeries>& parts) {
  std::string_view tenant;
  bool has_series = false;
  remote::FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == remote::FieldTag(1, remote::kWireBytes)) {
      has_series = true;
    } else if (fields.tag() == remote::FieldTag(2, remote::kWireBytes)) {
      tenant = fields.bytes();
    } else if (fields.tag() == remote::FieldTag(4, remote::kWireBytes) && is_request) {
      MR_TRY(SplitByTenant(fields.bytes(), /*is_request=*/false, parts));
    } else if ((fields.tag() & 7) == remote::kWireBytes) {
      // It may hold samples, which would be acknowledged and not stored.
      return absl::InvalidArgumentError(
          Cat("the write request has a field ", fields.tag() >> 3, ", which is unknown here"));
    }
  }
  if (!fields.ok()) return remote::BrokenProtobuf("write request");
  if (has_series && parts.size() == kMaxTenants)
    return absl::OutOfRangeError(Cat("the request is over the limit of ", kMaxTenants, " tenants"));
  if (has_series) parts.push_back({tenant.empty() ? kDefaultTenant : tenant, message});
  return absl::OkStatus();
}

absl::Status StatusForRouter(const storage::WriteResult& result) {
  const absl::Status& status = result.status;
  if (status.ok() && result.rejections.total() > 0) {
    std::string lines = result.rejections.Describe();
    lines.pop_back();
    return absl::AlreadyExistsError(lines);
  }
  if (absl::IsOutOfRange(status)) return absl::AlreadyExistsError(status.message());
  if (status.ok() || absl::IsInvalidArgument(status)) return status;
  return absl::UnavailableError(status.message());
}

// Collects the results of a request's tenants, and reports the outcome when it is destroyed.
class RouterOutcome {
 public:
  RouterOutcome(std::string client, TenantWriter::Done done)
      : client_(std::move(client)), done_(std::move(done)) {}
  ~RouterOutcome() { done_(status_); }

  storage::WriteClient write_client(std::string_view tenant = "") const {
    return {storage::IngestProtocol::kGrpc, client_, tenant};
  }

  void Add(const storage::WriteResult& part) {
    const absl::Status status = StatusForRouter(part);
    const MutexLock lock(mutex_);
    // A retryable error takes priority, or the client would drop another tenant's unstored samples.
    if (!status.ok() && (status_.ok() || absl::IsAlreadyExists(status_))) status_ = status;
  }

  // For what never reached the Appender.
  void Fail(storage::WriteStats& stats, const absl::Status& why) {
    stats.RecordFailure(write_client(), why);
    Add({.status = why});
  }

 private:
  const std::string client_;
  TenantWriter::Done done_;
  Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

tenancy::TenantAppender& TenantWriter::SinkOf(std::string_view tenant,
                                              storage::Appender& appender) {
  tenancy::Account* const account = accounts_ != nullptr ? &accounts_->Of(tenant) : nullptr;
  if (last_appender_ != &appender || last_origin_.tenant != tenant ||
      last_origin_.account != account) {
    last_appender_ = &appender;
    last_origin_ = {.tenant = std::string(tenant), .account = account, .is_rate_limited = false};
    last_sink_.emplace(appender, last_origin_);
  }
  return *last_sink_;
}

void TenantWriter::Write(std::string_view message, std::string client, storage::Appender& appender,
                         Done done) {
  constexpr size_t kMaxKeptBytes = 16 << 20;
  constexpr size_t kMaxShownBytes = 128;
  const auto outcome = std::make_shared<RouterOutcome>(std::move(client), std::move(done));
  const absl::Status status = [&]() -> absl::Status {
    const absl::StatusOr<std::string_view> request =
        ExpandIfFramed(message, limits_.effective_bytes(), "--write.max-request-bytes", expanded_);
    MR_TRY(limits_.BlameMemory(request.status()));
    std::vector<TenantSeries> parts;
    MR_TRY(SplitByTenant(*request, /*is_request=*/true, parts));
    for (const TenantSeries& part : parts) {
      const absl::StatusOr<storage::WriteBatch*> batch =
          decoder_.DecodeMessage(part.message, remote::WriteProtocol::kVersion1);
      // Fail only this tenant and store the rest, since the client does not resend a rejected
      // request.
      if (!batch.ok()) {
        outcome->Fail(
            stats_,
            Annotate(batch.status(), Cat("tenant ", Quote(part.tenant.substr(0, kMaxShownBytes)))));
        continue;
      }
      tenancy::TenantAppender& sink = SinkOf(part.tenant, appender);
      storage::RecordingAppender(sink, stats_, outcome->write_client(sink.account_name()))
          .Write(**batch, [outcome](const storage::WriteResult& result) { outcome->Add(result); });
    }
    return absl::OkStatus();
  }();
  if (!status.ok()) outcome->Fail(stats_, status);
  decoder_.Trim();
  if (expanded_.capacity() > kMaxKeptBytes) expanded_ = {};
}

}  // namespace millrace::thanos
