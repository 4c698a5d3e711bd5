#include "api/reply_body.h"

#include <array>

#include <absl/strings/numbers.h>
#include <isa-l/igzip_lib.h>

#include "base/text.h"
#include "base/text_scan.h"

namespace millrace::api {

void ResponseOptions::AddHeaders(http::Response& response) const {
  response.AddHeader("Vary", "Origin");
  if (allowed_origin.empty()) return;
  response.AddHeader("Access-Control-Allow-Headers",
                     "Accept, Authorization, Content-Type, Origin, X-Scope-OrgID, THANOS-TENANT");
  response.AddHeader("Access-Control-Allow-Methods", "GET, POST, OPTIONS");
  response.AddHeader("Access-Control-Expose-Headers", "Date");
  response.AddHeader("Access-Control-Allow-Origin", allowed_origin);
}

bool AcceptsGzip(std::string_view accept_encoding) {
  while (!accept_encoding.empty()) {
    const std::string_view offer = TakeUntil(accept_encoding, ',');
    if (!EqualsIgnoreCase(http::MediaType(offer), "gzip")) continue;
    double weight = 0;
    return !absl::SimpleAtod(ToAbsl(http::MediaTypeParameter(offer, "q")), &weight) || weight > 0;
  }
  return false;
}

// gzip, at ISA-L's fastest level that builds its own Huffman tables. It keeps up with the JSON
// writer.
class ReplyBody::Compressor {
 public:
  Compressor() {
    isal_deflate_init(&stream_);
    stream_.gzip_flag = IGZIP_GZIP;
    stream_.level = 1;
    stream_.level_buf = tables_.data();
    stream_.level_buf_size = tables_.size();
  }

  // Valid until the next call.
  std::string_view Compress(ByteBuffer& plain, bool last) {
    constexpr uint32_t kRoom = 64 << 10;
    packed_.clear();
    stream_.next_in = reinterpret_cast<uint8_t*>(plain.data());
    stream_.avail_in = plain.size();
    stream_.end_of_stream = last ? 1 : 0;
    do {
      stream_.next_out = reinterpret_cast<uint8_t*>(packed_.Room(kRoom));
      stream_.avail_out = kRoom;
      MR_CHECK(isal_deflate(&stream_) == COMP_OK);
      packed_.Extend(kRoom - stream_.avail_out);
    } while (last ? stream_.internal_state.state != ZSTATE_END : stream_.avail_in > 0);
    return packed_.view();
  }

 private:
  isal_zstream stream_;
  alignas(16) std::array<uint8_t, ISAL_DEF_LVL1_SMALL> tables_;
  ByteBuffer packed_;
};

ReplyBody::ReplyBody(http::ResponseWriter& writer, ResponseOptions response_options,
                     http::Deadline deadline)
    : writer_(writer), response_options_(std::move(response_options)), deadline_(deadline) {}

ReplyBody::~ReplyBody() = default;

absl::Status ReplyBody::Write(std::string_view bytes) {
  for (; bytes.size() > kPieceBytes; bytes.remove_prefix(kPieceBytes)) {
    Append(bytes.substr(0, kPieceBytes));
    MR_TRY(Send(false));
  }
  Append(bytes);
  return SendIfFull();
}

void ReplyBody::Finish() {
  if (no_content_) return response_options_.Reply(http::Response(204), writer_);
  if (!streaming_) return writer_.Reply(Head(std::string(Encoded(true))));
  Send(true).ok() ? writer_.EndStream() : writer_.Abort();
}

void ReplyBody::Refuse(http::Response rejection) {
  if (streaming_) return writer_.Abort();
  response_options_.Reply(std::move(rejection), writer_);
}

http::Response ReplyBody::Head(std::string body) const {
  http::Response head(200, content_type_, std::move(body));
  response_options_.AddHeaders(head);
  head.AddHeader("Vary", "Accept-Encoding");
  if (response_options_.gzip) head.AddHeader("Content-Encoding", "gzip");
  return head;
}

std::string_view ReplyBody::Encoded(bool last) {
  if (!response_options_.gzip) return buffer_.view();
  if (!compressor_) compressor_ = std::make_unique<Compressor>();
  return compressor_->Compress(buffer_, last);
}

absl::Status ReplyBody::Send(bool last) {
  const http::Response head = std::exchange(streaming_, true) ? http::Response(200) : Head("");
  absl::Status sent = writer_.Stream(head, Encoded(last), deadline_);
  buffer_.clear();
  return sent;
}

}  // namespace millrace::api
