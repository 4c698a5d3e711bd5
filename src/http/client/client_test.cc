#include "http/client/client.h"

#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "http/client/client_transfer.h"
#include "http/server/server.h"

namespace millrace::http {
namespace {

TEST(HttpClient, ConcurrentRequestsRunInParallelAndReuseTheirConnections) {
  constexpr size_t kParallel = 6;
  std::mutex mutex;
  std::vector<std::pair<ResponseWriter*, std::string>> waiting;
  std::set<std::string> connections;
  // Answers only once all the requests are in flight.
  const auto echo = [&](const RequestView& request, ResponseWriter& writer) {
    const std::lock_guard lock(mutex);
    connections.emplace(request.client);
    waiting.emplace_back(&writer, request.body);
    if (waiting.size() < kParallel) return;
    for (const auto& [other, body] : std::exchange(waiting, {}))
      other->Reply(Response(200, "text/plain", body));
  };
  const auto server = Must(Server::Start({.address = "127.0.0.1:0"},
                                         {Route(Permission::kRead, {"POST"}, "/echo", echo)}));
  const auto client = Must(HttpClient::Create({.url = server->url(), .timeout_ms = 60'000}));

  for (int round = 0; round < 3; ++round) {
    std::vector<std::jthread> threads;
    threads.reserve(kParallel);
    for (size_t i = 0; i < kParallel; ++i) {
      threads.emplace_back([&client, body = Cat(round, std::string(100'000 * i, '\0'), i)] {
        const auto reply = Must(client.Send({.method = "POST", .target = "/echo", .body = body}));
        EXPECT_TRUE(Must(reply->ReadBody()) == body);
      });
    }
  }
  const std::lock_guard lock(mutex);
  EXPECT_EQ(connections.size(), kParallel);
}

TEST(ConnectionPool, ClosesWhatABurstLeftAndKeepsWhatIsInUse) {
  ConnectionPool pool;
  const ConnectionPool::Time burst_end;
  std::vector<ConnectionPool::Handle> burst;
  while (burst.size() < 5) burst.push_back(pool.Take());
  const CURLM* const in_use = burst.back().get();
  for (ConnectionPool::Handle& handle : burst) pool.Return(std::move(handle), burst_end);

  pool.Return(pool.Take(), burst_end + std::chrono::seconds(50));
  EXPECT_EQ(pool.idle_count(), 5U);
  pool.Return(pool.Take(), burst_end + std::chrono::seconds(70));
  EXPECT_EQ(pool.idle_count(), 1U);
  EXPECT_EQ(pool.Take().get(), in_use);
}

}  // namespace
}  // namespace millrace::http
