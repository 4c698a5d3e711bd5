#pragma once

#include <string>
#include <string_view>

#include "base/fingerprint.h"
#include "model/labels.h"
#include "storage/write.h"
#include "tenancy/accounts.h"

namespace millrace::tenancy {

// Whom a request writes for.
struct WriteOrigin {
  std::string tenant;          // Empty if it names none.
  Labels extra_labels;         // A series' own value of one moves to exported_NAME.
  Account* account = nullptr;  // If set, it counts the writes.
  bool is_rate_limited = true;
};

// The store as one request may write to it, by any protocol. Each series gets the extra labels, and
// then the tenant as kTenantLabel; another value of that label moves to exported_tenant_id.
// Metadata is stored under the tenant too. A batch over the tenant's rate fails with Unavailable.
//
// Without a tenant and extra labels it passes batches on as they are. It may be copied, and
// destroyed before its writes finish.
class TenantAppender final : public storage::Appender {
 public:
  // `store` must outlive it.
  TenantAppender(storage::Appender& store, WriteOrigin origin);

  // For WriteClient::tenant. The text lives as long as the accounts.
  std::string_view account_name() const {
    return origin_.account != nullptr ? std::string_view(origin_.account->name()) : "";
  }

  // The labels under which Write() stores a series.
  Labels StoredLabels(LabelsView sent) const;

  void Write(storage::WriteBatch& batch, Done done) override;

 private:
  void WriteLabelled(storage::WriteBatch& batch, Done done);

  storage::Appender& store_;
  WriteOrigin origin_;
  Fingerprint salt_ = {};
};

}  // namespace millrace::tenancy
