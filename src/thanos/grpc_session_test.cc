#include "thanos/grpc_session.h"

#include <map>

#include <nghttp2/nghttp2.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"

namespace millrace::thanos {
namespace {

using namespace std::literals;
using testing::HasSubstr;

constexpr size_t kMegabyte = 1 << 20;

std::string GrpcPrefix(size_t length, char compressed = 0) {
  std::string prefix(1, compressed);
  for (int shift = 24; shift >= 0; shift -= 8) prefix += static_cast<char>(length >> shift);
  return prefix;
}

// A session, and nghttp2 as its client. The client never widens its window of 64 KiB.
class GrpcSessionTest : public testing::Test {
 protected:
  using Headers = std::map<std::string, std::string>;

  struct Call {
    int32_t id = 0;
    std::string unsent;
    bool ends = true;
    Headers headers;
    std::string answer;
    std::optional<uint32_t> closed_with;
  };

  GrpcSessionTest() {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, [](nghttp2_session* client,
                                                                   const nghttp2_frame* frame,
                                                                   const uint8_t* name,
                                                                   size_t name_size,
                                                                   const uint8_t* value,
                                                                   size_t size, uint8_t, void*) {
      CallOf(client, frame->hd.stream_id).headers[{name, name + name_size}] = {value, value + size};
      return 0;
    });
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
        callbacks,
        [](nghttp2_session* client, uint8_t, int32_t id, const uint8_t* data, size_t size, void*) {
          CallOf(client, id).answer.append(data, data + size);
          return 0;
        });
    nghttp2_session_callbacks_set_on_stream_close_callback(
        callbacks, [](nghttp2_session* client, int32_t id, uint32_t code, void*) {
          CallOf(client, id).closed_with = code;
          return 0;
        });
    nghttp2_option* options = nullptr;
    nghttp2_option_new(&options);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_session_client_new2(&client_, callbacks, nullptr, options);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(client_, NGHTTP2_FLAG_NONE, nullptr, 0);
  }
  ~GrpcSessionTest() override { nghttp2_session_del(client_); }

  static Call& CallOf(nghttp2_session* client, int32_t id) {
    return *static_cast<Call*>(nghttp2_session_get_stream_user_data(client, id));
  }

  static ssize_t FillRequest(nghttp2_session* client, int32_t id, uint8_t* out, size_t room,
                             uint32_t* flags, nghttp2_data_source*, void*) {
    Call& call = CallOf(client, id);
    if (call.unsent.empty() && !call.ends) return NGHTTP2_ERR_DEFERRED;
    const size_t size = call.unsent.copy(reinterpret_cast<char*>(out), room);
    call.unsent.erase(0, size);
    if (call.unsent.empty() && call.ends) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(size);
  }

  Call& Start(std::string body, Headers headers = {}, bool ends = true) {
    headers.insert({{":method", "POST"}, {":scheme", "http"}, {":authority", "node"}});
    headers.insert({{":path", "/a/b"}, {"content-type", "application/grpc"}});
    std::vector<nghttp2_nv> list;
    for (auto& [name, value] : headers) {
      list.push_back({reinterpret_cast<uint8_t*>(const_cast<char*>(name.data())),
                      reinterpret_cast<uint8_t*>(value.data()), name.size(), value.size(), 0});
    }
    Call& call = calls_.emplace_back(Call{.unsent = std::move(body), .ends = ends});
    const nghttp2_data_provider data = {.source = {}, .read_callback = FillRequest};
    call.id = nghttp2_submit_request(client_, nullptr, list.data(), list.size(), &data, &call);
    Exchange();
    return call;
  }

  // Until neither side has more to say.
  void Exchange() {
    for (bool is_quiet = false; !is_quiet;) {
      const uint8_t* bytes = nullptr;
      const ssize_t size = nghttp2_session_mem_send(client_, &bytes);
      ASSERT_GE(size, 0);
      const std::string_view sent(reinterpret_cast<const char*>(bytes), size);
      for (size_t at = 0; at < sent.size(); at += step_) {
        const auto whole = session_.Receive(sent.substr(at, step_));
        ASSERT_OK(whole);
        requests_.insert(requests_.end(), whole->begin(), whole->end());
      }
      std::string out;
      ASSERT_TRUE(session_.Produce(out));
      ASSERT_GE(
          nghttp2_session_mem_recv(client_, reinterpret_cast<uint8_t*>(out.data()), out.size()), 0);
      is_quiet = sent.empty() && out.empty();
    }
  }

  void ExpireAfter(std::chrono::seconds wait, bool is_memory_short) {
    session_.Expire(GrpcSession::Time::clock::now() + wait, is_memory_short);
    Exchange();
  }

  GrpcIntake intake_{kMegabyte, "snappy"};  // Has 16 MiB.
  GrpcSession session_{intake_};
  GrpcSession::Requests requests_;
  nghttp2_session* client_ = nullptr;
  std::list<Call> calls_;
  size_t step_ = kMegabyte;
};

TEST_F(GrpcSessionTest, AnswersARequestThatArrivesAByteAtATime) {
  step_ = 1;
  Call& call = Start(GrpcPrefix(3) + "abc" + GrpcPrefix(1) + "d", {{"key", " a b "}, {"none", ""}});
  ASSERT_EQ(requests_.size(), 1U);
  EXPECT_EQ(requests_[0]->method(), "/a/b");
  EXPECT_EQ(requests_[0]->message(), "abc");
  EXPECT_THAT(requests_[0]->headers(),
              testing::ElementsAre(testing::Pair("key", "a b"), testing::Pair("none", "")));
  session_.Queue(call.id, "one");
  Exchange();
  session_.End(call.id, absl::NotFoundError("no\nmore"));
  Exchange();
  EXPECT_EQ(call.answer, GrpcPrefix(3) + "one");
  EXPECT_EQ(call.headers["grpc-status"], "5");
  EXPECT_EQ(call.headers["grpc-message"], "no%0Amore");
  EXPECT_EQ(call.closed_with, NGHTTP2_NO_ERROR);
  requests_.clear();
  EXPECT_EQ(intake_.memory.used(), 0U);
}

TEST_F(GrpcSessionTest, RefusesBadRequestsAndKeepsTheConnection) {
  const auto refusal = [this](std::string body, Headers headers = {}, bool ends = true) {
    Call& call = Start(std::move(body), std::move(headers), ends);
    EXPECT_TRUE(call.closed_with.has_value());
    return Cat(call.headers[":status"], " ", call.headers["grpc-status"], " ",
               call.headers["grpc-message"]);
  };
  EXPECT_THAT(refusal(""), HasSubstr("200 3 the call has no request"));
  EXPECT_THAT(refusal(GrpcPrefix(2) + "a"), HasSubstr("200 3 the call has no request"));
  EXPECT_THAT(refusal("{\"a\": 1}"), HasSubstr("200 3 the message does not start"));
  EXPECT_THAT(refusal("", {{"content-type", "text/plain"}}), HasSubstr("415 3"));
  EXPECT_THAT(refusal(GrpcPrefix(0), {{"a", std::string(20'000, 'a')}}),
              HasSubstr("200 8 the metadata"));
  EXPECT_THAT(refusal(GrpcPrefix(0, 1), {{"grpc-encoding", "zstd"}}),
              HasSubstr("200 12 the message is compressed with \"zstd\""));
  EXPECT_THAT(refusal(GrpcPrefix(16 * kMegabyte), {}, /*ends=*/false),
              HasSubstr("200 8 the message of 16777216 bytes"));
  EXPECT_TRUE(requests_.empty());
  EXPECT_EQ(intake_.memory.used(), 0U);
  Start(GrpcPrefix(0, 1), {{"grpc-encoding", "snappy"}});
  Start(GrpcPrefix(0), {{"grpc-encoding", "zstd"}});
  EXPECT_EQ(requests_.size(), 2U);
}

TEST_F(GrpcSessionTest, StalledMessagesGiveWayOnlyWhenMemoryIsShort) {
  const std::string message = GrpcPrefix(kMegabyte) + std::string(kMegabyte, 'x');
  for (int i = 0; i < 100; ++i) Start(message.substr(0, 100), {}, /*ends=*/false);
  EXPECT_LT(intake_.memory.used(), kMegabyte);
  for (int i = 0; i < 15; ++i) Start(message.substr(0, kMegabyte / 2), {}, /*ends=*/false);
  ExpireAfter(100s, /*is_memory_short=*/false);
  EXPECT_FALSE(intake_.was_short);
  EXPECT_EQ(Start(message).headers["grpc-status"], "14");
  EXPECT_TRUE(intake_.was_short);

  ExpireAfter(1s, /*is_memory_short=*/true);
  for (Call& call : calls_) EXPECT_EQ(call.headers["grpc-status"], "14");
  EXPECT_EQ(intake_.memory.used(), 0U);
  Start(message);
  ExpireAfter(1s, /*is_memory_short=*/true);
  ASSERT_EQ(requests_.size(), 1U);
  EXPECT_FALSE(requests_[0]->cancelled());
}

TEST_F(GrpcSessionTest, KeepsOnlyTheHeadersThatItHasMemoryFor) {
  const std::string value(5000, 'x');
  MemoryReservation others(&intake_.memory);
  ASSERT_OK(others.Grow(intake_.memory.limit() - 2 * value.size()));
  GrpcRequest request(intake_, 1);
  request.AddHeader("content-type", "application/grpc");
  request.AddHeader("first", value);
  request.AddHeader("second", value);
  others.Release();
  request.AddHeader("third", value);
  EXPECT_GT(intake_.memory.used(), value.size());
  EXPECT_EQ(request.headers().size(), 1U);
  EXPECT_TRUE(absl::IsUnavailable(request.EndHeaders()));
}

TEST_F(GrpcSessionTest, AnAnswerWaitsForTheClientsWindow) {
  Call& call = Start(GrpcPrefix(0));
  session_.Queue(call.id, std::string(100'000, 'x'));
  session_.End(call.id, absl::OkStatus());
  ExpireAfter(100s, /*is_memory_short=*/false);
  EXPECT_EQ(session_.queued_bytes(call.id), 100'005U - 65'535);
  EXPECT_EQ(call.closed_with, std::nullopt);
  ExpireAfter(1s, /*is_memory_short=*/true);
  EXPECT_EQ(call.closed_with, NGHTTP2_CANCEL);
}

TEST_F(GrpcSessionTest, ADeadlineOrTheClientCancelsACall) {
  Call& timed = Start(GrpcPrefix(0), {{"grpc-timeout", "1H"}});
  Call& other = Start(GrpcPrefix(0));
  ExpireAfter(60s, false);
  EXPECT_FALSE(requests_[0]->cancelled());
  ExpireAfter(1h, false);
  EXPECT_TRUE(requests_[0]->cancelled());
  EXPECT_EQ(timed.closed_with, NGHTTP2_CANCEL);
  EXPECT_FALSE(requests_[1]->cancelled());
  nghttp2_submit_rst_stream(client_, NGHTTP2_FLAG_NONE, other.id, NGHTTP2_CANCEL);
  Exchange();
  EXPECT_TRUE(requests_[1]->cancelled());
  session_.Queue(other.id, "late");
  EXPECT_EQ(session_.queued_bytes(other.id), std::nullopt);
}

TEST_F(GrpcSessionTest, IsOverOnceItsLastCallHasEnded) {
  Call& call = Start(GrpcPrefix(0));
  session_.GoAway();
  Exchange();
  EXPECT_FALSE(session_.is_over());
  session_.End(call.id, absl::OkStatus());
  Exchange();
  EXPECT_EQ(call.headers["grpc-status"], "0");
  EXPECT_TRUE(session_.is_over());
}

TEST_F(GrpcSessionTest, TakesACallThatCrossesItsGoAway) {
  Exchange();
  session_.GoAway();
  std::string on_its_way;
  ASSERT_TRUE(session_.Produce(on_its_way));
  Call& call = Start(GrpcPrefix(0));
  ASSERT_EQ(requests_.size(), 1);
  ASSERT_EQ(nghttp2_session_mem_recv(client_, reinterpret_cast<const uint8_t*>(on_its_way.data()),
                                     on_its_way.size()),
            on_its_way.size());
  session_.End(call.id, absl::OkStatus());
  Exchange();
  EXPECT_EQ(call.headers["grpc-status"], "0");
  EXPECT_TRUE(session_.is_over());
}

TEST_F(GrpcSessionTest, GoesAwayFromAClientThatDoesNotAnswer) {
  Exchange();
  session_.GoAway();
  std::string unread;
  ASSERT_TRUE(session_.Produce(unread));
  EXPECT_FALSE(session_.is_over());
  session_.Expire(GrpcSession::Time::clock::now() + std::chrono::seconds(2), false);
  ASSERT_TRUE(session_.Produce(unread));
  EXPECT_TRUE(session_.is_over());
}

}  // namespace
}  // namespace millrace::thanos
