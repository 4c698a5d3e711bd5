// A byte that sets the size of the pieces, and then what a gRPC client sends on one connection. The
// last byte of a request's message picks its answer.

#include "thanos/grpc_session.h"

#include <algorithm>
#include <map>

#include <nghttp2/nghttp2.h>

#include "base/text.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"

namespace millrace {
namespace {

using thanos::GrpcRequest;
using thanos::GrpcSession;
using BytesByStream = std::map<int32_t, std::string>;

std::string WithGrpcPrefix(std::string_view message, char compressed = 0) {
  std::string framed(1, compressed);
  for (int shift = 24; shift >= 0; shift -= 8) framed += static_cast<char>(message.size() >> shift);
  return framed.append(message);
}

// The server must send whole frames, whose data is the start of what was queued for their stream.
void CheckSentFrames(std::string_view sent, BytesByStream queued) {
  constexpr size_t kHeadBytes = 9;
  const auto number = [&sent](size_t at, size_t size) {
    uint32_t value = 0;
    for (const char byte : sent.substr(at, size)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  };
  while (!sent.empty()) {
    const size_t size = number(0, 3);
    MR_CHECK(sent.size() >= kHeadBytes + size);
    if (sent[3] == NGHTTP2_DATA) {
      std::string& rest = queued[static_cast<int32_t>(number(5, 4))];
      RequireEqual("an answer", sent.substr(kHeadBytes, size), rest.substr(0, size));
      rest.erase(0, size);
    }
    sent.remove_prefix(kHeadBytes + size);
  }
}

void AnswerGrpcRequest(GrpcSession& session, const GrpcRequest& request, std::string& queued) {
  const std::string_view message = request.message();
  const int choice = message.empty() ? 0 : message.back();
  const auto queue = [&](std::string_view answer) {
    session.Queue(request.stream(), answer);
    queued += WithGrpcPrefix(answer);
  };
  if ((choice & 1) != 0) queue(message);
  if ((choice & 2) != 0) queue(std::string(70'000, 'x'));  // More than a client's first window.
  if ((choice & 4) != 0) session.End(request.stream(), absl::OkStatus());
  if ((choice & 8) != 0) session.End(request.stream(), absl::NotFoundError(Cat(message)));
  if ((choice & 16) != 0) session.Reset(request.stream());
  if ((choice & 32) != 0) session.GoAway();
  if ((choice & 64) != 0) session.Expire(GrpcSession::Time::max(), /*is_memory_short=*/true);
}

std::string DescribeGrpcRequest(const GrpcRequest& request) {
  MR_CHECK(request.is_whole() && request.is_grpc());
  std::string text = Cat(request.stream(), " ", request.method(), "\n");
  for (const auto& [name, value] : request.headers()) {
    MR_CHECK(Cat(name, value).find_first_of("\r\n") == std::string::npos);
    text += Cat(name, ": ", value, "\n");
  }
  return Cat(text, request.message());
}

// Returns the requests, as a connection finds them that gets `piece_bytes` at a time.
std::vector<std::string> RunGrpcSession(std::string_view input, size_t piece_bytes, bool answers) {
  thanos::GrpcIntake intake(0, "snappy");
  std::vector<std::string> described;
  GrpcSession::Requests requests;
  BytesByStream queued;
  std::string sent;
  {
    GrpcSession session(intake);
    for (size_t at = 0; at < input.size(); at += piece_bytes) {
      const auto whole = session.Receive(ExactCopy(input.substr(at, piece_bytes)).view());
      if (!Succeeded(whole.status(), {kBadInput})) break;
      for (const std::shared_ptr<GrpcRequest>& request : *whole) {
        requests.push_back(request);
        described.push_back(DescribeGrpcRequest(*request));
        MR_CHECK(!queued.contains(request->stream()));
        std::string& own = queued[request->stream()];
        if (answers) AnswerGrpcRequest(session, *request, own);
      }
      for (size_t before = SIZE_MAX; answers && before != sent.size();) {
        before = sent.size();
        MR_CHECK(session.Produce(sent));
      }
      if (answers && session.is_over()) break;
    }
  }
  CheckSentFrames(sent, std::move(queued));
  MR_CHECK(std::ranges::all_of(requests, [](const auto& one) { return one->cancelled().load(); }));
  requests.clear();
  MR_CHECK(intake.memory.used() == 0);
  return described;
}

void FuzzGrpcSession(std::string_view input) {
  const size_t piece_bytes = 1 + TakeByte(input);
  RunGrpcSession(input, piece_bytes, /*answers=*/true);
  const std::vector<std::string> whole = RunGrpcSession(input, input.size(), /*answers=*/false);
  const std::vector<std::string> pieces = RunGrpcSession(input, piece_bytes, /*answers=*/false);
  for (size_t i = 0; i < std::min(whole.size(), pieces.size()); ++i)
    RequireEqual("a request in pieces", pieces[i], whole[i]);
}

ssize_t FillSeedBody(nghttp2_session*, int32_t, uint8_t* out, size_t room, uint32_t* flags,
                     nghttp2_data_source* source, void*) {
  std::string& body = *static_cast<std::string*>(source->ptr);
  const size_t size = body.copy(reinterpret_cast<char*>(out), std::min<size_t>(room, 8));
  if (body.erase(0, size).empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return static_cast<ssize_t>(size);
}

// Two calls at once, as nghttp2's client sends them, and then a frame of each other kind.
std::string GrpcSessionSeed(const std::string& body, std::string name, std::string value) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session* client = nullptr;
  MR_CHECK(nghttp2_session_callbacks_new(&callbacks) == 0 &&
           nghttp2_session_client_new(&client, callbacks, nullptr) == 0);
  nghttp2_session_callbacks_del(callbacks);
  std::string seed = "\x1f";
  const auto send = [&] {
    const uint8_t* bytes = nullptr;
    for (ssize_t size = 0; (size = nghttp2_session_mem_send(client, &bytes)) > 0;)
      seed.append(bytes, bytes + size);
  };

  std::map<std::string, std::string> headers = {{":method", "POST"},
                                                {":scheme", "http"},
                                                {":authority", "node"},
                                                {":path", "/thanos.Store/Series"},
                                                {"content-type", "application/grpc"}};
  headers[std::move(name)] = std::move(value);
  std::vector<nghttp2_nv> list;
  list.reserve(headers.size());
  for (auto& [key, text] : headers) {
    list.push_back({reinterpret_cast<uint8_t*>(const_cast<char*>(key.data())),
                    reinterpret_cast<uint8_t*>(text.data()), key.size(), text.size(), 0});
  }
  nghttp2_submit_settings(client, NGHTTP2_FLAG_NONE, nullptr, 0);
  std::vector<std::string> bodies(2, body);
  for (std::string& unsent : bodies) {
    const nghttp2_data_provider data = {.source = {.ptr = &unsent}, .read_callback = FillSeedBody};
    nghttp2_submit_request(client, nullptr, list.data(), list.size(), &data, nullptr);
  }
  send();
  const nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 66'000};
  nghttp2_submit_settings(client, NGHTTP2_FLAG_NONE, &window, 1);
  nghttp2_submit_ping(client, NGHTTP2_FLAG_NONE, nullptr);
  for (const int32_t stream : {0, 1})
    nghttp2_submit_window_update(client, NGHTTP2_FLAG_NONE, stream, 100'000);
  send();
  nghttp2_submit_rst_stream(client, NGHTTP2_FLAG_NONE, 3, NGHTTP2_CANCEL);
  nghttp2_submit_goaway(client, NGHTTP2_FLAG_NONE, 0, NGHTTP2_NO_ERROR, nullptr, 0);
  send();
  nghttp2_session_del(client);
  return seed;
}

std::vector<std::string> GrpcSessionSeeds() {
  std::vector<std::string> seeds;
  for (const char choice : {0, 4, 5, 7, 8, 11, 19, 37, 65})
    seeds.push_back(
        GrpcSessionSeed(WithGrpcPrefix(std::string("message ") + choice), "tenant", "a "));
  const std::string compressed = WithGrpcPrefix("\5", 1);
  for (const char* encoding : {"snappy", "gzip"})
    seeds.push_back(GrpcSessionSeed(compressed, "grpc-encoding", encoding));
  seeds.push_back(GrpcSessionSeed(WithGrpcPrefix("A"), "grpc-timeout", "1500m"));
  seeds.push_back(GrpcSessionSeed("{}", "content-type", "application/json"));
  seeds.push_back(GrpcSessionSeed(compressed.substr(0, 5), "te", "trailers"));
  return seeds;
}

}  // namespace

const FuzzTarget kGrpcSessionTarget = {"grpc_session", FuzzGrpcSession, GrpcSessionSeeds};

}  // namespace millrace
