#include "thanos/node.h"

#include <algorithm>

#include "base/text.h"
#include "model/regex_scope.h"
#include "thanos/external_labels.h"
#include "thanos/snappy_frames.h"
#include "thanos/store_answers.h"

namespace millrace::thanos {

ThanosNode::Method::Method(MetricRegistry* registry, std::string_view method_name)
    : name(method_name),
      failures(registry, {"millrace_grpc_failures_total",
                          "gRPC calls that ended in an error.",
                          {{"method", std::string(name)}}}),
      durations(registry, {"millrace_grpc_duration_seconds",
                           "The time from a gRPC call's request to its end.",
                           {{"method", std::string(name)}}}) {}

ThanosNode::ThanosNode(ThanosNodeOptions options, ThanosHost& host,
                       storage::WriteStats& write_stats)
    : options_(std::move(options)), host_(host) {
  for (size_t i = 0; i < options_.io_threads; ++i)
    writers_.emplace_back(options_.write, write_stats, options_.accounts);
}

void ThanosNode::Handle(const RpcRequestView& request, RpcCall& call) {
  if (request.method == "/thanos.WriteableStore/RemoteWrite") {
    Write(request, {write_, call});
  } else if (request.method == "/thanos.Store/Series") {
    PostRead(StoreMethod::kSeries, request.message, {series_, call});
  } else if (request.method == "/thanos.Store/LabelNames") {
    PostRead(StoreMethod::kLabelNames, request.message, {label_names_, call});
  } else if (request.method == "/thanos.Store/LabelValues") {
    PostRead(StoreMethod::kLabelValues, request.message, {label_values_, call});
  } else if (request.method == "/thanos.info.Info/Info") {
    Info({info_, call});
  } else {
    call.Finish(absl::UnimplementedError(Cat("there is no method ", Quote(request.method))));
  }
}

void ThanosNode::Info(const OpenCall& open) {
  const LabelsView external = options_.external_labels.view();
  if (!host_.is_resyncing()) return Reply(open, AnswerInfo(external, host_.OldestSample()).view());
  std::vector<LabelView> marked(external.begin(), external.end());
  marked.push_back({kResyncingLabel, "true"});
  std::ranges::sort(marked);
  Reply(open, AnswerInfo(marked, kMinTime).view());
}

void ThanosNode::Write(const RpcRequestView& request, const OpenCall& open) {
  writers_[request.thread].Write(request.message, open.call.client(), host_.sink(),
                                 [this, open](const absl::Status& status) {
                                   status.ok() ? Reply(open, "") : Finish(open, status);
                                 });
}

void ThanosNode::PostRead(StoreMethod method, std::string_view message, const OpenCall& open) {
  ByteBuffer expanded;
  const absl::StatusOr<std::string_view> plain =
      ExpandIfFramed(message, options_.max_read_request_bytes, "--query.max-bytes", expanded);
  if (!plain.ok()) return Finish(open, plain.status());
  const absl::Status posted = host_.PostRead([this, method, open, request = std::string(*plain)] {
    const absl::Status status = Read(method, request, open);
    if (!absl::IsDeadlineExceeded(status)) return Finish(open, status);
    Finish(open, absl::DeadlineExceededError(Cat(status.message(), " (--query.timeout)")));
  });
  if (!posted.ok()) Finish(open, posted);
}

absl::Status ThanosNode::Read(StoreMethod method, std::string_view message, const OpenCall& open) {
  MemoryBudget memory = host_.NewReadBudget();
  const storage::ReadContext context = {
      .deadline = open.began + std::chrono::milliseconds(options_.read_timeout_ms),
      .cancelled = &open.call.cancelled(),
      .memory = &memory};
  MR_TRY(context.Check());
  const RegexScope regexes(&memory, [&context] { return context.Check(); });
  MR_ASSIGN(const StoreRequest request, DecodeStoreRequest(method, message));
  const auto send = [&](std::string_view part) { return open.call.Send(part, context.deadline); };
  if (host_.is_resyncing()) {
    if (request.asks_synced_node)
      return method == StoreMethod::kSeries ? absl::OkStatus() : send("");
    return absl::UnavailableError(
        "this node is refilling until POST /-/whole, and Thanos Query names no other node that has "
        "the data. If there is one, give Query the --selector.relabel-config of docs/scaling.md");
  }
  const LabelsView external = options_.external_labels.view();
  if (method == StoreMethod::kSeries) {
    MR_TRY(AnswerSeries(host_.source(), external, request, context, send));
  } else {
    MR_ASSIGN(const ByteBuffer labels, AnswerLabels(host_.source(), external, request, context));
    MR_TRY(send(labels.view()));
  }
  return open.call.Flush(context.deadline);
}

void ThanosNode::Reply(const OpenCall& open, std::string_view message) {
  open.method.durations.ObserveSince(open.began);
  open.call.Reply(message);
}

void ThanosNode::Finish(const OpenCall& open, const absl::Status& status) {
  open.method.durations.ObserveSince(open.began);
  // Query cancels a stream once it has enough.
  if (!status.ok() && !absl::IsCancelled(status)) {
    open.method.failures.Add();
    host_.LogFailure(open.method.name, open.call.client(), status);
  }
  open.call.Finish(status);
}

}  // namespace millrace::thanos
