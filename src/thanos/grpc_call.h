#pragma once

// The life of a call in gRPC's asynchronous API. Only the server includes this.

#include <atomic>

#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>

#include "base/mutex.h"
#include "thanos/rpc.h"
#include "thanos/thread_shifts.h"

namespace millrace::thanos {

// What the calls of one server share.
struct GrpcCalls {
  // Blocks until every call has ended, which needs the server to be shut down.
  void AwaitNone();

  RpcHandler handler;
  size_t max_bytes_in_flight = 0;
  size_t max_kept_bytes = 0;  // By each thread, for its next message.
  grpc::AsyncGenericService service;
  std::atomic<size_t> bytes_in_flight = 0;
  ThreadShifts shifts;

  Mutex mutex;
  CondVar none_left;
  size_t count ABSL_GUARDED_BY(mutex) = 0;  // Includes calls that still wait for a client.
};

// Offers to take one call on `queue`. Each call that starts renews the offer.
void OfferGrpcCall(GrpcCalls& calls, grpc::ServerCompletionQueue& queue);

// Runs the steps of the queue's calls, until it is shut down and the shifts have ended. Each thread
// that does so has another number, from zero.
void RunGrpcCalls(GrpcCalls& calls, grpc::ServerCompletionQueue& queue, size_t thread);

}  // namespace millrace::thanos
