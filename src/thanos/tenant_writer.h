#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/tenant_label.h"
#include "remote/write/write_decoder.h"
#include "storage/write_stats.h"
#include "tenancy/accounts.h"
#include "tenancy/tenant_appender.h"

namespace millrace::thanos {

inline constexpr std::string_view kDefaultTenant = "default-tenant";

// Stores thanos.WriteRequest messages, whose series are those of remote write 1.0. Each series gets
// its tenant as the label kTenantLabel, and keeps another value of its own as exported_tenant_id.
// It reuses its buffers, so keep one for each thread.
class TenantWriter {
 public:
  // Gets the code that makes the router do the right thing:
  //   AlreadyExists    a write rule or a limit is broken; the client drops the request
  //   Unavailable      the client tries again, and the router spares this node for a while
  //   InvalidArgument  the bytes are broken; the client tries again, and the router encodes anew
  using Done = absl::AnyInvocable<void(const absl::Status&)>;

  // `accounts` may be null. It counts the writes, but its rate limits do not apply: after an
  // Unavailable, the router would spare this node for all tenants.
  TenantWriter(const remote::WriteLimits& limits, storage::WriteStats& stats,
               tenancy::Accounts* accounts = nullptr)
      : limits_(limits), stats_(stats), accounts_(accounts), decoder_(limits) {}

  // `message` may be in snappy frames, and `client` is the client's host. `done` is called as by
  // Appender::Write(), once for all tenants.
  void Write(std::string_view message, std::string client, storage::Appender& appender, Done done);

 private:
  tenancy::TenantAppender& SinkOf(std::string_view tenant, storage::Appender& appender);

  const remote::WriteLimits limits_;
  storage::WriteStats& stats_;
  tenancy::Accounts* const accounts_;
  remote::WriteDecoder decoder_;
  ByteBuffer expanded_;
  // Making one takes a SHA-256, and most requests have the tenant of the one before.
  std::optional<tenancy::TenantAppender> last_sink_;
  const storage::Appender* last_appender_ = nullptr;
  tenancy::WriteOrigin last_origin_;
};

}  // namespace millrace::thanos
