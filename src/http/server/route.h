#pragma once

// What a handler sees of the server.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/status.h"
#include "http/net/message.h"

namespace millrace::http {

using Deadline = std::chrono::steady_clock::time_point;

// Sends the response to one request. Any thread may use it, one at a time. The response must be
// ended exactly once, by Reply(), EndStream() or Abort(), and the writer may not be used
// afterwards.
class ResponseWriter {
 public:
  virtual ~ResponseWriter() = default;

  // Sends a whole response. Never blocks.
  virtual void Reply(const Response& response) = 0;

  // Sends the next bytes of a body. The first call also sends the status and headers of `head`.
  // Blocks while the client does not read, so an I/O thread must not call it. After an error, only
  // Abort() may be called.
  virtual absl::Status Stream(const Response& head, std::string_view bytes, Deadline deadline) = 0;
  // Completes a body that Stream() has begun. Never blocks.
  virtual void EndStream() = 0;
  // Resets the connection, so that the client cannot mistake a partial body for a complete one.
  virtual void Abort() = 0;

  // Becomes true when the client leaves, or the server gives up waiting for the reply.
  virtual const std::atomic<bool>& cancelled() const = 0;
};

// Runs on an I/O thread, so it must not block. It may end the response later, from another thread.
using Handler = std::function<void(const RequestView&, ResponseWriter&)>;

struct BodyLimit {
  size_t bytes = 1 << 20;
  std::string_view flag;  // The flag that sets it, if one does.
};

// What a credential must allow. No permission includes another.
enum class Permission : uint8_t { kPublic, kRead, kWrite, kAdmin };

// Not for kPublic.
std::string_view NameOfPermission(Permission permission);

struct Route {
  // A constructor, so that no route can leave out the permission that it needs.
  Route(Permission permission, std::vector<std::string_view> taken_methods, std::string pattern,
        Handler answer, BodyLimit limit = {}, bool streams = false)
      : needs(permission),
        methods(std::move(taken_methods)),
        path(std::move(pattern)),
        handler(std::move(answer)),
        body_limit(limit),
        streams_body(streams) {}

  Permission needs;
  std::vector<std::string_view> methods;  // GET implies HEAD.
  std::string path;                       // A "*" stands for one non-empty segment.
  Handler handler;
  BodyLimit body_limit;
  bool streams_body;  // The handler reads the body itself, with no size limit.
  // Set it only if the handler keeps to RequestView::tenants. Otherwise a tenant gets 403.
  bool serves_tenants = false;
  // If set, called on an I/O thread for each request that the server rejects before the handler
  // runs. `tenant` is empty unless the request was authorized for one.
  std::function<void(std::string_view client, std::string_view tenant, const Response&)>
      on_rejection;
  // If set, gives such a rejection, which is plain text, the form that the route's protocol asks
  // for.
  Response (*restate_rejection)(const RequestView&, const Response&) = nullptr;
  // If set, returns whether a request that fits no route was meant for this one. It is refused all
  // the same, and `on_rejection` hears of it.
  std::function<bool(const RequestView&)> claims_stray;
  // If set, returns whether other requests are queued for the handler's threads. While they are, a
  // slow streamed body fails with Unavailable. Called on the thread that reads the body.
  std::function<bool()> has_waiting;
};

// The 405 for a write route that gets a method other than POST.
Response RefuseWriteMethod(std::string_view method);

// Returns the first route that matches, or else the 404 or 405 to answer with.
std::variant<const Route*, Response> FindRoute(std::span<const Route> routes,
                                               std::string_view method, std::string_view path);

}  // namespace millrace::http
