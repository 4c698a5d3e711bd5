#include "thanos/grpc_session.h"

#include <algorithm>
#include <array>
#include <utility>

#include <nghttp2/nghttp2.h>

#include "base/text.h"

namespace millrace::thanos {
namespace {

constexpr std::array<uint8_t, 8> kPingOfGoingAway = {1};

std::string_view TextOfFrame(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies both.
nghttp2_nv Http2Header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

bool EndsItsStream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

bool OpensItsStream(const nghttp2_frame& frame) {
  return frame.hd.type == NGHTTP2_HEADERS && frame.headers.cat == NGHTTP2_HCAT_REQUEST;
}

// The headers that end a call.
class GrpcTrailers {
 public:
  explicit GrpcTrailers(const absl::Status& status)
      : code_(Cat(status.raw_code())), text_(EncodeGrpcStatusText(Cat(status.message()))) {}

  void AddTo(std::vector<nghttp2_nv>& headers) const {
    headers.push_back(Http2Header("grpc-status", code_));
    if (!text_.empty()) headers.push_back(Http2Header("grpc-message", text_));
  }

 private:
  const std::string code_;
  const std::string text_;
};

}  // namespace

// What nghttp2 calls. `self` is the GrpcSession.
struct GrpcSession::Callbacks {
  static GrpcSession& Of(void* self) { return *static_cast<GrpcSession*>(self); }

  static int BeginHeaders(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    if (!OpensItsStream(*frame)) return 0;
    Stream& stream = Of(self).streams_[frame->hd.stream_id];
    stream.request = std::make_shared<GrpcRequest>(Of(self).intake_, frame->hd.stream_id);
    stream.waiting_since = Time::clock::now();
    return 0;
  }

  static int Header(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                    size_t name_size, const uint8_t* value, size_t value_size, uint8_t,
                    void* self) {
    Stream* const stream = Of(self).Find(frame->hd.stream_id, Phase::kArriving);
    if (stream != nullptr && OpensItsStream(*frame))
      stream->request->AddHeader(TextOfFrame(name, name_size), TextOfFrame(value, value_size));
    return 0;
  }

  static int Data(nghttp2_session*, uint8_t, int32_t id, const uint8_t* bytes, size_t size,
                  void* self) {
    Of(self).OnData(id, TextOfFrame(bytes, size));
    return 0;
  }

  static int FrameReceived(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    Of(self).has_begun_ = true;
    if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0 &&
        std::ranges::equal(frame->ping.opaque_data, kPingOfGoingAway)) {
      Of(self).RefuseNewCalls();
    }
    const int32_t id = frame->hd.stream_id;
    Stream* const stream = Of(self).Find(id, Phase::kArriving);
    if (stream == nullptr) return 0;
    absl::Status status = OpensItsStream(*frame) ? stream->request->EndHeaders() : absl::OkStatus();
    if (status.ok() && EndsItsStream(*frame))
      status = absl::InvalidArgumentError("the call has no request message");
    if (!status.ok()) Of(self).End(id, status);
    return 0;
  }

  static int FrameSent(nghttp2_session* session, const nghttp2_frame* frame, void* self) {
    // Not earlier, since a ping would overtake the notice.
    if (frame->hd.type == NGHTTP2_GOAWAY && Of(self).refuses_calls_at_)
      nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, kPingOfGoingAway.data());
    // Tells a client that has its answer to stop sending.
    const int32_t id = frame->hd.stream_id;
    if (EndsItsStream(*frame) && nghttp2_session_get_stream_remote_close(session, id) == 0)
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
    return 0;
  }

  static int StreamClosed(nghttp2_session*, int32_t id, uint32_t, void* self) {
    Of(self).Forget(id);
    return 0;
  }

  static ssize_t FillData(nghttp2_session* session, int32_t id, uint8_t* out, size_t room,
                          uint32_t* flags, nghttp2_data_source*, void* self) {
    const auto found = Of(self).streams_.find(id);
    if (found == Of(self).streams_.end()) return NGHTTP2_ERR_DEFERRED;  // It is being reset.
    Stream& stream = found->second;
    const auto size =
        static_cast<ssize_t>(stream.outbox.Take({reinterpret_cast<char*>(out), room}));
    if (stream.phase != Phase::kEnded) return size > 0 ? size : ssize_t{NGHTTP2_ERR_DEFERRED};
    if (stream.outbox.bytes() > 0) {
      stream.waiting_since = Time::clock::now();
      return size;
    }
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    const GrpcTrailers trailers(stream.outcome);
    std::vector<nghttp2_nv> headers;
    trailers.AddTo(headers);
    if (nghttp2_submit_trailer(session, id, headers.data(), headers.size()) != 0)
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return size;
  }

  static nghttp2_session* NewSession(GrpcSession* self) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    MR_CHECK(nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, BeginHeaders);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, Header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, FrameReceived);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, FrameSent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, StreamClosed);
    nghttp2_option_set_no_closed_streams(options, 1);
    // gRPC's clients send a value with a space at its end as it is. GrpcRequest trims it.
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
    // Thanos Query cancels a call once it has enough, which may be more often than the default 33
    // times a second. A cancelled call keeps its share of the memory until its handler ends it.
    nghttp2_option_set_stream_reset_rate_limit(options, /*burst=*/10'000, /*rate=*/1000);
    nghttp2_session* session = nullptr;
    MR_CHECK(nghttp2_session_server_new2(&session, callbacks, self, options) == 0);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return session;
  }
};

GrpcSession::GrpcSession(GrpcIntake& intake)
    : intake_(intake), session_(Callbacks::NewSession(this)) {
  // The intake's budget bounds the memory, so the windows need only be wide enough for a far
  // client.
  constexpr int32_t kWindowBytes = 8 << 20;
  constexpr std::array<nghttp2_settings_entry, 2> kSettings = {
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 1000},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindowBytes}}};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, kSettings.data(), kSettings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, 4 * kWindowBytes);
}

GrpcSession::~GrpcSession() {
  nghttp2_session_del(session_);
  for (const auto& [id, stream] : streams_) stream.request->Cancel();
}

absl::StatusOr<GrpcSession::Requests> GrpcSession::Receive(std::string_view bytes) {
  const ssize_t result = nghttp2_session_mem_recv(
      session_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (result >= 0) return std::exchange(whole_, {});
  if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
    return absl::InvalidArgumentError("the peer does not speak HTTP/2, or expects TLS");
  return absl::InvalidArgumentError(Cat("HTTP/2: ", nghttp2_strerror(static_cast<int>(result))));
}

bool GrpcSession::Produce(std::string& out) {
  constexpr size_t kEnoughBytes = 32 << 10;
  for (const size_t before = out.size(); out.size() - before < kEnoughBytes;) {
    const uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
    if (size <= 0) return size == 0;
    out += TextOfFrame(bytes, size);
  }
  return true;
}

bool GrpcSession::is_over() const {
  return nghttp2_session_want_read(session_) == 0 && nghttp2_session_want_write(session_) == 0;
}

GrpcSession::Stream* GrpcSession::Find(int32_t stream, Phase phase) {
  const auto found = streams_.find(stream);
  return found != streams_.end() && found->second.phase == phase ? &found->second : nullptr;
}

void GrpcSession::OnData(int32_t id, std::string_view bytes) {
  Stream* const stream = Find(id, Phase::kArriving);
  if (stream == nullptr) return;
  if (const absl::Status added = stream->request->AddData(bytes); !added.ok())
    return End(id, added);
  if (!stream->request->is_whole()) return;
  stream->phase = Phase::kHandled;
  whole_.push_back(stream->request);
}

void GrpcSession::Queue(int32_t stream, std::string_view message) {
  Stream* const open = Find(stream, Phase::kHandled);
  if (open == nullptr) return;
  open->outbox.Add(message);
  if (std::exchange(open->has_answered, true)) {
    nghttp2_session_resume_data(session_, stream);
    return;
  }
  const std::array headers = {Http2Header(":status", "200"),
                              Http2Header("content-type", "application/grpc")};
  const nghttp2_data_provider data = {.source = {}, .read_callback = Callbacks::FillData};
  if (nghttp2_submit_response(session_, stream, headers.data(), headers.size(), &data) != 0)
    Reset(stream);
}

void GrpcSession::End(int32_t stream, const absl::Status& status) {
  const auto found = streams_.find(stream);
  if (found == streams_.end() || found->second.phase == Phase::kEnded) return;
  Stream& open = found->second;
  if (std::exchange(open.phase, Phase::kEnded) == Phase::kArriving) open.request->FreeMessage();
  open.waiting_since = Time::clock::now();
  if (open.has_answered) {
    if (!status.ok()) open.outbox.DropUnsent();
    open.outcome = status;
    nghttp2_session_resume_data(session_, stream);
    return;
  }
  std::vector headers = {Http2Header(":status", open.request->is_grpc() ? "200" : "415"),
                         Http2Header("content-type", "application/grpc"),
                         Http2Header("grpc-accept-encoding", intake_.encoding)};
  const GrpcTrailers trailers(status);
  trailers.AddTo(headers);
  if (nghttp2_submit_response(session_, stream, headers.data(), headers.size(), nullptr) != 0)
    Reset(stream);
}

void GrpcSession::Reset(int32_t stream) {
  if (!streams_.contains(stream)) return;
  nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream, NGHTTP2_CANCEL);
  Forget(stream);
}

void GrpcSession::Forget(int32_t stream) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return;
  found->second.request->Cancel();
  streams_.erase(found);
}

std::optional<size_t> GrpcSession::queued_bytes(int32_t stream) const {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return std::nullopt;
  return found->second.outbox.bytes();
}

void GrpcSession::Ping() { nghttp2_submit_ping(session_, NGHTTP2_FLAG_NONE, nullptr); }

// In two steps, as RFC 9113 advises in section 6.8. Calls that were on their way would otherwise be
// refused, and gRPC's C client can then wait for ever, past their deadline.
void GrpcSession::GoAway() {
  constexpr std::chrono::seconds kLongestRoundTrip(1);
  refuses_calls_at_ = Time::clock::now() + kLongestRoundTrip;
  nghttp2_submit_shutdown_notice(session_);
}

void GrpcSession::RefuseNewCalls() {
  if (!std::exchange(refuses_calls_at_, std::nullopt)) return;
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_), NGHTTP2_NO_ERROR,
                        nullptr, 0);
}

void GrpcSession::Expire(Time now, bool is_memory_short) {
  constexpr std::chrono::seconds kPatience(1);
  if (refuses_calls_at_ && now >= *refuses_calls_at_) RefuseNewCalls();
  std::vector<int32_t> to_refuse;
  std::vector<int32_t> to_reset;
  for (const auto& [id, stream] : streams_) {
    if (now >= stream.request->deadline()) {
      to_reset.push_back(id);
    } else if (is_memory_short && now - stream.waiting_since >= kPatience) {
      if (stream.phase == Phase::kArriving) to_refuse.push_back(id);
      if (stream.phase == Phase::kEnded) to_reset.push_back(id);
    }
  }
  for (const int32_t id : to_refuse) {
    End(id, absl::UnavailableError("the message arrives slowly, and others need its memory "
                                   "(--grpc.max-bytes-in-flight)"));
  }
  for (const int32_t id : to_reset) Reset(id);
}

}  // namespace millrace::thanos
