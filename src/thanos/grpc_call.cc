#include "thanos/grpc_call.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include <absl/strings/str_replace.h>
#include <grpc/grpc_security_constants.h>

#include "base/buffer.h"
#include "base/mutex.h"
#include "thanos/grpc_sanitizer.h"

namespace millrace::thanos {
namespace {

constexpr size_t kMaxQueuedBytes = 1 << 20;
constexpr size_t kMaxKeptMessageBytes = 16 << 20;
constexpr size_t kSlowMessageBytes = 512 << 10;  // Other calls should not wait behind one.

thread_local size_t grpc_thread_number = 0;

grpc::ByteBuffer ToGrpcBuffer(std::string_view message) {
  const grpc::Slice slice(message.empty() ? "" : message.data(), message.size());
  return {&slice, 1};
}

// The text travels in a header, where a byte may take three, and clients refuse more than 8 KiB.
grpc::Status ToGrpcStatus(const absl::Status& status) {
  constexpr size_t kMaxBytes = 2000;
  std::string text(status.message());
  if (text.size() > kMaxBytes) {
    size_t end = kMaxBytes;
    while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not inside a character.
    text.replace(end, std::string::npos, "...");
  }
  return {static_cast<grpc::StatusCode>(status.code()), text};
}

class GrpcCall;

// An operation in a completion queue. It keeps its call alive.
struct GrpcStep {
  void (GrpcCall::*on_done)(bool ok);
  std::shared_ptr<GrpcCall> call;
};

// The argument that starts a step. As a temporary, it lives until the call into gRPC returns.
struct GrpcTag {
  operator void*() const { return step; }  // NOLINT(google-explicit-constructor)

  GrpcStep* step;
  InsideGrpc inside;
};

// Returns null once the queue is shut down and empty.
GrpcStep* NextGrpcStep(grpc::ServerCompletionQueue& queue, bool& ok) {
  const InsideGrpc inside;
  void* tag = nullptr;
  if (!queue.Next(&tag, &ok)) return nullptr;
  TakeTagFromGrpc(tag);
  return static_cast<GrpcStep*>(tag);
}

// Counts a call, until all of its other members have ended.
class GrpcCallCount {
 public:
  explicit GrpcCallCount(GrpcCalls& calls) : calls_(calls) {
    const MutexLock lock(calls_.mutex);
    ++calls_.count;
  }
  ~GrpcCallCount() {
    const MutexLock lock(calls_.mutex);
    if (--calls_.count == 0) calls_.none_left.NotifyAll();
  }

 private:
  GrpcCalls& calls_;
};

class GrpcCall final : public RpcCall, public std::enable_shared_from_this<GrpcCall> {
 public:
  GrpcCall(GrpcCalls& calls, grpc::ServerCompletionQueue& queue)
      : count_(calls), calls_(calls), queue_(queue) {}

  void Offer() {
    context_.AsyncNotifyWhenDone(Begin(ended_));
    calls_.service.RequestCall(&context_, &stream_, &queue_, &queue_, Begin(accepted_));
  }

  void Reply(std::string_view message) override {
    const std::shared_ptr<GrpcCall> self = LeaveHandler();
    stream_.WriteAndFinish(ToGrpcBuffer(message), {}, grpc::Status::OK, Begin(finished_));
  }

  absl::Status Send(std::string_view message, Time deadline) override {
    grpc::ByteBuffer buffer = ToGrpcBuffer(message);
    const MutexLock lock(mutex_);
    MR_TRY(AwaitRoom(deadline, /*until_empty=*/false));
    queued_bytes_ += message.size();
    outgoing_.emplace_back().Swap(&buffer);
    if (outgoing_.size() == 1) WriteFirst();
    return absl::OkStatus();
  }

  absl::Status Flush(Time deadline) override {
    const MutexLock lock(mutex_);
    return AwaitRoom(deadline, /*until_empty=*/true);
  }

  void Finish(const absl::Status& status) override {
    const std::shared_ptr<GrpcCall> self = LeaveHandler();
    const MutexLock lock(mutex_);
    outcome_ = ToGrpcStatus(status);
    if (outgoing_.empty()) stream_.Finish(*outcome_, Begin(finished_));
  }

  const std::atomic<bool>& cancelled() const override { return cancelled_; }

  std::string client() const override {
    const std::string uri = context_.peer();  // As in ipv6:%5B::1%5D:5000.
    const size_t start = uri.find(':') + 1;
    return absl::StrReplaceAll(uri.substr(start, uri.rfind(':') - start),
                               {{"%5B", ""}, {"%5D", ""}});
  }

  std::vector<std::pair<std::string_view, std::string_view>> headers() const override {
    std::vector<std::pair<std::string_view, std::string_view>> all;
    for (const auto& [name, value] : context_.client_metadata())
      all.push_back({{name.data(), name.size()}, {value.data(), value.size()}});
    return all;
  }

  std::string client_certificates() const override {
    const std::shared_ptr<const grpc::AuthContext> peer = context_.auth_context();
    if (peer == nullptr) return "";
    std::string chain;
    for (const char* part :
         {GRPC_X509_PEM_CERT_PROPERTY_NAME, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME}) {
      for (const grpc::string_ref& pem : peer->FindPropertyValues(part))
        chain.append(pem.data(), pem.size());
      // Only the first is one whose key the client has proved to hold.
      if (chain.empty()) break;
    }
    return chain;
  }

 private:
  GrpcTag Begin(GrpcStep& step) {
    step.call = shared_from_this();
    GiveTagToGrpc(&step);
    return {&step};
  }

  std::shared_ptr<GrpcCall> LeaveHandler() {
    calls_.bytes_in_flight -= request_bytes_;
    return std::move(held_for_handler_);
  }

  void OnAccepted(bool ok) {
    // The end of a call that never started is not reported.
    if (!ok) return ended_.call.reset();
    OfferGrpcCall(calls_, queue_);
    stream_.Read(&request_, Begin(read_));
  }

  void OnRead(bool ok) {
    held_for_handler_ = shared_from_this();
    if (!ok) return Finish(absl::InvalidArgumentError("the call has no request message"));
    request_bytes_ = request_.Length();
    const size_t others = calls_.bytes_in_flight.fetch_add(request_bytes_);
    if (others > 0 && others + request_bytes_ > calls_.max_bytes_in_flight) {
      return Finish(absl::UnavailableError("too much is in flight (--grpc.max-bytes-in-flight)"));
    }
    if (request_bytes_ >= kSlowMessageBytes) calls_.shifts.CallAnother();
    thread_local ByteBuffer message;
    if (!TakeRequest(message)) return Finish(absl::InternalError("cannot read the request"));
    calls_.handler({context_.method(), message.view(), grpc_thread_number}, *this);
    if (message.capacity() > std::min(kMaxKeptMessageBytes, calls_.max_kept_bytes)) message = {};
  }

  bool TakeRequest(ByteBuffer& message) {
    std::vector<grpc::Slice> slices;
    if (!request_.Dump(&slices).ok()) return false;
    message.clear();
    message.reserve(request_bytes_);
    for (const grpc::Slice& slice : slices)
      message.append({reinterpret_cast<const char*>(slice.begin()), slice.size()});
    // The buffer must free the bytes. Under memory pressure, gRPC 1.51 crashes if a Slice does.
    slices.clear();
    request_.Clear();
    return true;
  }

  absl::Status AwaitRoom(Time deadline, bool until_empty) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    bool in_time = true;
    while (!cancelled_ && (until_empty ? !outgoing_.empty() : queued_bytes_ >= kMaxQueuedBytes)) {
      if (!in_time) {
        context_.TryCancel();  // A status would wait behind what the client does not read.
        return absl::DeadlineExceededError("the client did not read the answer in time");
      }
      in_time = changed_.WaitUntil(mutex_, deadline);
    }
    return cancelled_ ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
  }

  void WriteFirst() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    stream_.Write(outgoing_.front(), Begin(written_));
  }

  void OnWritten(bool ok) {
    const MutexLock lock(mutex_);
    queued_bytes_ -= outgoing_.front().Length();
    outgoing_.pop_front();
    if (!ok) cancelled_ = true;
    if (!ok || outcome_) outgoing_.clear();
    if (outcome_) return stream_.Finish(*outcome_, Begin(finished_));
    if (!outgoing_.empty()) WriteFirst();
    if (!ok || queued_bytes_ <= kMaxQueuedBytes / 2) changed_.NotifyAll();
  }

  void OnFinished(bool) {}

  void OnEnded(bool) {
    const MutexLock lock(mutex_);
    if (context_.IsCancelled()) cancelled_ = true;
    changed_.NotifyAll();
  }

  const GrpcCallCount count_;
  GrpcCalls& calls_;
  grpc::ServerCompletionQueue& queue_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  GrpcStep accepted_{&GrpcCall::OnAccepted};
  GrpcStep read_{&GrpcCall::OnRead};
  GrpcStep written_{&GrpcCall::OnWritten};
  GrpcStep finished_{&GrpcCall::OnFinished};
  GrpcStep ended_{&GrpcCall::OnEnded};

  grpc::ByteBuffer request_;
  size_t request_bytes_ = 0;
  std::shared_ptr<GrpcCall> held_for_handler_;
  std::atomic<bool> cancelled_ = false;

  Mutex mutex_;
  CondVar changed_;
  std::deque<grpc::ByteBuffer> outgoing_ ABSL_GUARDED_BY(mutex_);  // The first is being written.
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<grpc::Status> outcome_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void GrpcCalls::AwaitNone() {
  const MutexLock lock(mutex);
  while (count > 0) none_left.Wait(mutex);
}

void OfferGrpcCall(GrpcCalls& calls, grpc::ServerCompletionQueue& queue) {
  std::make_shared<GrpcCall>(calls, queue)->Offer();
}

void RunGrpcCalls(GrpcCalls& calls, grpc::ServerCompletionQueue& queue, size_t thread) {
  grpc_thread_number = thread;
  ThreadShifts::Shift shift(calls.shifts, /*may_rest=*/thread > 0);
  bool ok = false;
  while (GrpcStep* const step = NextGrpcStep(queue, ok)) {
    const auto began = ThreadShifts::Clock::now();
    std::shared_ptr<GrpcCall> call = std::move(step->call);
    std::invoke(step->on_done, *call, ok);
    call.reset();  // The server's end waits for every call.
    shift.Worked(began, ThreadShifts::Clock::now());
  }
}

}  // namespace millrace::thanos
