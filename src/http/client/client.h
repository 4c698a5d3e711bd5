#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_stream.h"
#include "base/status.h"
#include "http/client/client_access.h"
#include "http/net/message.h"
#include "http/net/url.h"

namespace millrace::http {

struct ClientOptions {
  std::string url = "http://127.0.0.1:9201";  // --url: may end in a proxy's path prefix.
  int64_t timeout_ms = 600'000;               // --timeout: the longest time without progress.
  std::string url_flag = "--url";             // For errors.
  ClientAccess access;
  std::string timeout_flag = "--timeout";  // For errors.
};

struct ClientRequest {
  std::string_view method = "GET";
  std::string target;  // The path and the query; see AddParameter().
  std::vector<HeaderView> headers;
  std::string_view body;
  // If set, it is the body, and is sent in chunks. If it fails, the server sees a broken request.
  ByteSource* streamed_body = nullptr;
  // False for a request whose own headers hold a credential. A redirect is then the reply.
  bool follows_redirects = true;
  // If set, it is called often until the reply has been read, and its error ends the request.
  std::function<absl::Status()> check;
  bool uses_proxy_variables = true;
};

// A reply whose status and headers have arrived. Read() returns the body as it arrives, and fails
// if it is truncated. For one thread at a time.
class ClientReply : public ByteSource {
 public:
  int status = 0;
  std::string content_type;

  // Returns a header of the reply, or an empty string if it is absent.
  virtual std::string Header(const char* name) const = 0;
  // The rest of the body.
  absl::StatusOr<std::string> ReadBody();
};

class ConnectionPool;

// Adds name=value to the query of `target`, escaped. Leaves out an empty value.
void AddParameter(std::string& target, std::string_view name, std::string_view value);

// A blocking HTTP/1.1 client of one server, on libcurl. Thread-safe: each open reply has its own
// connection, which returns to a pool when the reply is destroyed. A network error is Unavailable,
// and a TLS error PermissionDenied.
//
// It follows a redirect if that keeps the method, the body can be sent again, and TLS is not given
// up. Credentials and the client's certificate go only to the URL's own scheme, host and port.
// It honours the proxy variables, except for the hosts of HttpUrl::IsLocal().
class HttpClient {
 public:
  // Returns InvalidArgument for a bad URL or credential. Does not connect yet.
  static absl::StatusOr<HttpClient> Create(const ClientOptions& options);

  // Returns once the reply's headers have arrived, whatever its status. `request` is not used after
  // that. The client must outlive the reply.
  absl::StatusOr<std::unique_ptr<ClientReply>> Send(const ClientRequest& request) const;

 private:
  HttpUrl home_;
  ClientIdentity identity_;
  int64_t timeout_ms_ = 0;
  std::string timeout_flag_;
  std::shared_ptr<ConnectionPool> pool_;
};

}  // namespace millrace::http
