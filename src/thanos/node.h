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

  // Runs `read` in its turn, on a thread that may block, unless too many wait already.
  virtual absl::Status PostRead(Task read) = 0;
  virtual MemoryBudget NewReadBudget() const = 0;

  virtual void LogFailure(std::string_view method, std::string_view client,
                          const absl::Status& status) = 0;
};

// Thanos's services Info, Store and WriteableStore. It and its host must outlive its calls.
//
// A refilling node must fail a query only if no other node can answer it. It cannot fail Info:
// Query forgets such a node, and once it has none left, answers empty. So it announces
// kResyncingLabel. With --selector.relabel-config, Query adds to each read a matcher for each
// external label, with the values of all the nodes that it asks. If that matcher admits a node
// without kResyncingLabel, this one leaves the answer to it. Any other read fails.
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
  // Returns the reply, unless it is a stream.
  absl::StatusOr<ByteBuffer> Read(StoreMethod method, std::string_view message,
                                  const OpenCall& open);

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
