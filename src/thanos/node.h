#pragma once

#include <deque>
#include <functional>
#include <string_view>

#include "base/executor.h"
#include "base/metrics.h"
#include "storage/read.h"
#include "thanos/rpc.h"
#include "thanos/store_request.h"
#include "thanos/tenant_writer.h"

namespace millrace::thanos {

struct ThanosNodeOptions {
  Labels external_labels;  // --label
  remote::WriteLimits write;
  size_t max_read_request_bytes = 1 << 20;  // --query.max-bytes
  int64_t read_timeout_ms = 120'000;        // --query.timeout: the wait for a turn included.
  size_t io_threads = 1;
  MetricRegistry* metrics = nullptr;
  tenancy::Accounts* accounts = nullptr;
};

// What a node needs of the process around it. Thread-safe.
class ThanosHost {
 public:
  virtual ~ThanosHost() = default;

  virtual storage::Appender& sink() = 0;
  virtual const storage::Queryable& source() const = 0;
  virtual bool is_resyncing() const = 0;
  // No sample is older.
  virtual Timestamp OldestSample() const = 0;

  // Queues `read` for a thread that may block. Fails if too many reads are queued.
  virtual absl::Status PostRead(Task read) = 0;
  virtual MemoryBudget NewReadBudget() const = 0;

  virtual void LogFailure(std::string_view method, std::string_view client,
                          const absl::Status& status) = 0;
};

// Implements Thanos's services Info, Store and WriteableStore. It and its host must outlive its
// calls.
//
// A node that is resyncing (--refilling) must fail a query only if no other node can answer it. It
// cannot fail Info: Query forgets such a node, and returns empty results once it has none left. So
// the node announces kResyncingLabel instead. With --selector.relabel-config, Query adds a matcher
// for each external label to each read, with the values of all the nodes that it asks. If that
// matcher also admits a node without kResyncingLabel, this node returns nothing and leaves the
// answer to the other. Any other read fails.
class ThanosNode {
 public:
  ThanosNode(ThanosNodeOptions options, ThanosHost& host, storage::WriteStats& write_stats);

  // An RpcHandler.
  void Handle(const RpcRequestView& request, RpcCall& call);

 private:
  struct Method {
    Method(MetricRegistry* registry, std::string_view method_name);

    const std::string_view name;
    CounterMetric failures;
    LatencyMetric durations;
  };

  // A call that has yet to be ended.
  struct OpenCall {
    Method& method;
    RpcCall& call;
    RpcCall::Time began = RpcCall::Time::clock::now();
  };

  void Info(const OpenCall& open);
  void Write(const RpcRequestView& request, const OpenCall& open);
  void PostRead(StoreMethod method, std::string_view message, const OpenCall& open);
  // Waits until the client has taken the answer, so that unread ones cannot pile up.
  absl::Status Read(StoreMethod method, std::string_view message, const OpenCall& open);

  void Reply(const OpenCall& open, std::string_view message);
  void Finish(const OpenCall& open, const absl::Status& status);

  const ThanosNodeOptions options_;
  ThanosHost& host_;
  std::deque<TenantWriter> writers_;  // By I/O thread.
  Method info_{options_.metrics, "Info"};
  Method write_{options_.metrics, "RemoteWrite"};
  Method series_{options_.metrics, "Series"};
  Method label_names_{options_.metrics, "LabelNames"};
  Method label_values_{options_.metrics, "LabelValues"};
};

}  // namespace millrace::thanos
