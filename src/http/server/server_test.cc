#include "http/server/server.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>
#include <string>
#include <thread>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "base/work_queue.h"

namespace millrace::http {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

class TestClient {
 public:
  explicit TestClient(const Server& server) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const std::string address = server.address();
    const sockaddr_in target = {.sin_family = AF_INET,
                                .sin_port = htons(std::stoi(address.substr(address.find(':') + 1))),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
    MR_CHECK(connect(socket_, reinterpret_cast<const sockaddr*>(&target), sizeof(target)) == 0);
  }
  ~TestClient() { close(socket_); }

  void Post(const std::string& body) const {
    const std::string text =
        Cat("POST / HTTP/1.1\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
    MR_CHECK(send(socket_, text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text));
  }

  // Reads until the text ends with `end`, or the connection ends.
  std::string ReadThrough(std::string_view end) const {
    std::string text;
    std::array<char, 1 << 16> piece;
    while (!text.ends_with(end)) {
      const ssize_t size = recv(socket_, piece.data(), piece.size(), 0);
      if (size <= 0) break;
      text.append(piece.data(), size);
    }
    return text;
  }

 private:
  const int socket_;
};

std::unique_ptr<Server> StartTestServer(Handler handler) {
  return Must(Server::Start({.address = "127.0.0.1:0", .threads = 2},
                            {{Permission::kWrite, {"POST"}, "/", std::move(handler)}}));
}

// A server that leaves its one request to the test.
struct ManualServer {
  std::promise<ResponseWriter*> arrived;
  std::unique_ptr<Server> server = StartTestServer(
      [this](const RequestView&, ResponseWriter& writer) { arrived.set_value(&writer); });

  ResponseWriter& Take(const TestClient& client) {
    client.Post("");
    return *arrived.get_future().get();
  }
};

void AwaitCancellation(const ResponseWriter& writer) {
  while (!writer.cancelled()) std::this_thread::yield();
}

TEST(ServerConcurrency, EachClientGetsItsOwnRepliesFromOtherThreads) {
  WorkQueue repliers("test", 2);
  const auto server = StartTestServer([&](const RequestView& request, ResponseWriter& writer) {
    repliers.Post(
        [&writer, body = std::string(request.body)] { writer.Reply(Response::Text(200, body)); });
  });
  std::vector<std::jthread> clients;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    clients.emplace_back([&server, letter] {
      const TestClient client(*server);
      for (size_t size = 0; size < 60'000; size += 199) {
        const std::string body = std::string(size, letter) + ".";
        client.Post(body);
        ASSERT_THAT(client.ReadThrough(".\n"), EndsWith("\r\n\r\n" + body + "\n"));
      }
    });
  }
}

TEST(ServerConcurrency, AReplyLargerThanTheSocketTakesNeverBlocksAndArrivesWhole) {
  ManualServer manual;
  const TestClient client(*manual.server);
  const std::string body = std::string(20 << 20, 'x') + ".\n";
  manual.Take(client).Reply(Response::Text(200, body));
  EXPECT_TRUE(client.ReadThrough(".\n").ends_with("\r\n\r\n" + body));
}

TEST(ServerConcurrency, CancelsWhenTheClientLeavesThoughNothingIsBeingWritten) {
  ManualServer manual;
  auto client = std::make_unique<TestClient>(*manual.server);
  ResponseWriter& writer = manual.Take(*client);
  EXPECT_FALSE(writer.cancelled());
  client.reset();
  AwaitCancellation(writer);
  writer.Abort();
}

TEST(ServerConcurrency, OnlyAStreamThatIsEndedHasTheLastChunk) {
  for (const bool whole : {true, false}) {
    ManualServer manual;
    const TestClient client(*manual.server);
    ResponseWriter& writer = manual.Take(client);
    for (const char* bytes : {"abc", "", "0123456789"}) {
      EXPECT_OK(writer.Stream(Response(200), bytes, Deadline::max()));
    }
    EXPECT_THAT(client.ReadThrough("9\r\n"), EndsWith("\r\n\r\n3\r\nabc\r\na\r\n0123456789\r\n"));
    whole ? writer.EndStream() : writer.Abort();
    EXPECT_EQ(client.ReadThrough("\r\n\r\n"), whole ? "0\r\n\r\n" : "");
  }
}

TEST(ServerConcurrency, DrainWaitsForTheReplyInFlight) {
  ManualServer manual;
  {
    const TestClient client(*manual.server);
    ResponseWriter& writer = manual.Take(client);
    EXPECT_FALSE(manual.server->Drain(std::chrono::steady_clock::now()));
    writer.Reply(Response(204));
    const std::string reply = client.ReadThrough("\r\n\r\n");
    EXPECT_THAT(reply, HasSubstr("Connection: close"));
    EXPECT_THAT(reply, Not(HasSubstr("Content-Length")));
  }
  EXPECT_TRUE(manual.server->Drain(std::chrono::steady_clock::now() + std::chrono::minutes(1)));
}

TEST(ServerConcurrency, DestructionCancelsAnOpenWriterAndWaitsForIt) {
  ManualServer manual;
  const TestClient client(*manual.server);
  ResponseWriter& writer = manual.Take(client);
  std::atomic<bool> ending = false;
  const std::jthread handler([&] {
    AwaitCancellation(writer);
    ending = true;
    writer.Reply(Response(204));
  });
  manual.server.reset();
  EXPECT_TRUE(ending);
}

}  // namespace
}  // namespace millrace::http
