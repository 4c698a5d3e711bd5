#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/buffer.h"
#include "base/byte_stream.h"
#include "http/server/route.h"

namespace millrace::api {

// The compression and CORS settings of a reply, as negotiated from the request's headers.
struct ResponseOptions {
  bool gzip = false;
  std::string allowed_origin;  // Empty if the request's Origin is not allowed.

  void AddHeaders(http::Response& response) const;
  // Sends `response` with those headers.
  void Reply(http::Response response, http::ResponseWriter& writer) const {
    AddHeaders(response);
    writer.Reply(response);
  }
};

bool AcceptsGzip(std::string_view accept_encoding);

// The body of a 200 reply. A small body is sent at once. A large one is streamed as it is written,
// so that it needs little memory and the client can start reading. Writes may block once it
// streams.
class ReplyBody final : public ByteSink {
 public:
  ReplyBody(http::ResponseWriter& writer, ResponseOptions response_options,
            http::Deadline deadline);
  ~ReplyBody() override;

  // Before anything is sent. The default is JSON.
  void SetContentType(std::string type) { content_type_ = std::move(type); }
  // Makes it a 204. Nothing may be written.
  void SetNoContent() { no_content_ = true; }

  // The bytes that are not sent yet. A caller that adds many must call SendIfFull() now and then.
  ByteBuffer& buffer() { return buffer_; }
  void Append(std::string_view text) { buffer_.append(text); }
  absl::Status SendIfFull() {
    return buffer_.size() < kPieceBytes ? absl::OkStatus() : Send(false);
  }
  absl::Status Write(std::string_view bytes) override;

  // Each of these ends the response. Once streaming has begun, Refuse() can only reset the
  // connection.
  void Finish();
  void Refuse(http::Response rejection);

 private:
  static constexpr size_t kPieceBytes = 128 << 10;
  class Compressor;

  http::Response Head(std::string body) const;
  std::string_view Encoded(bool last);
  absl::Status Send(bool last);

  http::ResponseWriter& writer_;
  const ResponseOptions response_options_;
  const http::Deadline deadline_;
  std::string content_type_ = "application/json";
  ByteBuffer buffer_;
  std::unique_ptr<Compressor> compressor_;
  bool streaming_ = false;
  bool no_content_ = false;
};

}  // namespace millrace::api
