#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_stream.h"
#include "base/status.h"
#include "http/client_access.h"
#include "http/message.h"

namespace millrace {

struct ClientOptions {
  std::string url = "http://127.0.0.1:9201";  // --url: may end in a proxy's path prefix.
  int64_t timeout_ms = 600'000;               // --timeout: without any progress.
  std::string url_flag = "--url";             // For errors.
  ClientAccess access;
};

struct ClientRequest {
  std::string_view method = "GET";
  std::string target;  // The path and the query; see AddParameter().
  std::vector<HeaderView> headers;
  std::string_view body;
  // If set, it is the body, and is sent in chunks. If it fails, the server sees a broken request.
  ByteSource* streamed_body = nullptr;
};

struct ClientReply {
  int status = 0;
  std::string content_type;
};

// Adds name=value to the query of `target`, escaped. Leaves out an empty value.
void AddParameter(std::string& target, std::string_view name, std::string_view value);

// A blocking HTTP/1.1 client of one server, for one thread. It keeps its connection between
// requests. A network fault is Unavailable, and the next request connects again.
//
// It follows a redirect if that keeps the method, the body can be sent again, and TLS is not given
// up. Credentials and the client's certificate go only to the URL's own scheme, host and port.
class HttpClient : public ByteSource {
 public:
  // Returns InvalidArgument for a bad URL or credential. Does not connect yet.
  static absl::StatusOr<std::unique_ptr<HttpClient>> Create(const ClientOptions& options);

  // Returns when the reply's head has come, of any status. Read() then gives its body, and fails
  // if that is cut short. A reply that comes early ends the sending.
  virtual absl::StatusOr<ClientReply> Send(const ClientRequest& request) = 0;

  // The rest of the reply's body.
  absl::StatusOr<std::string> ReadBody();
};

}  // namespace millrace
