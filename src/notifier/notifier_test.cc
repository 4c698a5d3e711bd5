#include "notifier/notifier.h"

#include <thread>

#include <absl/strings/match.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "http/server/server.h"
#include "model/testing/label_text.h"
#include "notifier/alert_queue.h"

namespace millrace::notifier {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::chrono::steady_clock::time_point InAMinute() {
  return std::chrono::steady_clock::now() + std::chrono::minutes(1);
}

// An Alertmanager on loopback. It refuses each request that has the word "poison".
class Receiver {
 public:
  static constexpr int kNeverAnswers = 0;

  explicit Receiver(int status = 200) : status_(status) {
    const auto take = [this](const http::RequestView& request, http::ResponseWriter& writer) {
      const MutexLock lock(mutex_);
      const int answer = request.body.find("poison") != request.body.npos ? 400 : status_;
      ++requests_;
      if (answer == 200) taken_ += request.body;
      changed_.NotifyAll();
      if (answer == kNeverAnswers) return held_.push_back(&writer);
      writer.Reply(http::Response(answer));
    };
    server_ = Must(http::Server::Start(
        {.address = "127.0.0.1:0"},
        {http::Route(http::Permission::kWrite, {"POST"}, "/api/v2/alerts", take)}));
  }
  ~Receiver() {
    const MutexLock lock(mutex_);
    for (http::ResponseWriter* writer : held_) writer->Reply(http::Response(503));
  }

  std::string address() const { return server_->address(); }
  void set_status(int status) {
    const MutexLock lock(mutex_);
    status_ = status;
  }
  std::string taken() {
    const MutexLock lock(mutex_);
    return taken_;
  }
  void AwaitRequests(int count) {
    const auto deadline = InAMinute();
    const MutexLock lock(mutex_);
    while (requests_ < count) ASSERT_TRUE(changed_.WaitUntil(mutex_, deadline));
  }

 private:
  Mutex mutex_;
  CondVar changed_;
  int status_ ABSL_GUARDED_BY(mutex_);
  int requests_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string taken_ ABSL_GUARDED_BY(mutex_);
  std::vector<http::ResponseWriter*> held_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<http::Server> server_;
};

Settings SendingTo(std::vector<std::string> addresses) {
  return {.sets = {{.access = {.timeout_ms = 600'000}, .static_groups = {{std::move(addresses)}}}}};
}

std::vector<Alert> AlertsNamed(const std::vector<std::string>& names) {
  std::vector<Alert> alerts;
  alerts.reserve(names.size());
  for (const std::string& name : names) alerts.push_back({LabelsOf(Cat("{a='", name, "'}"))});
  return alerts;
}

std::string Counted(std::string_view name, const Receiver& receiver, int count) {
  return Cat("millrace_notifications_", name, "{alertmanager=\"http://", receiver.address(),
             "/api/v2/alerts\"} ", count, "\n");
}

TEST(Notifier, SendsTheAlertWithTheExternalLabelsThatItLacks) {
  Receiver receiver;
  Notifier notifier(nullptr);
  Settings settings = SendingTo({receiver.address()});
  settings.external_labels = LabelsOf(R"({a="external",zone="eu"})");
  notifier.Apply(settings);
  notifier.Send({{{LabelsOf(R"({a="own"})"), LabelsOf(R"({say="\"hi\""})"), 1500, 9000, "u"}}});
  notifier.Drain(InAMinute());
  EXPECT_EQ(receiver.taken(),
            R"([{"labels":{"a":"own","zone":"eu"},"startsAt":"1970-01-01T00:00:01.500Z",)"
            R"("endsAt":"1970-01-01T00:00:09.000Z","annotations":{"say":"\"hi\""},)"
            R"("generatorURL":"u"}])");
}

TEST(Notifier, ASilentAlertmanagerHoldsUpNeitherTheOthersNorTheShutdown) {
  Receiver silent(Receiver::kNeverAnswers);
  Receiver good;
  Notifier notifier(nullptr);
  notifier.Apply(SendingTo({silent.address(), good.address()}));
  notifier.Send(AlertsNamed({"first"}));
  silent.AwaitRequests(1);
  good.AwaitRequests(1);
  notifier.Send(AlertsNamed({"second"}));
  good.AwaitRequests(2);
  EXPECT_THAT(good.taken(), HasSubstr("second"));
  notifier.Drain(std::chrono::steady_clock::now());
}

TEST(Notifier, TriesAgainAndKeepsTheQueueAcrossAReload) {
  Receiver receiver(503);
  Notifier notifier(nullptr);
  notifier.Apply(SendingTo({receiver.address()}));
  notifier.Send(AlertsNamed({"kept"}));
  receiver.AwaitRequests(2);
  notifier.Apply(SendingTo({receiver.address()}));
  receiver.set_status(200);
  notifier.Drain(InAMinute());
  EXPECT_THAT(receiver.taken(), HasSubstr("kept"));
}

TEST(Notifier, ADrainGivesUpOnAnAlertmanagerThatFails) {
  Receiver receiver(503);
  Notifier notifier(nullptr);
  notifier.Apply(SendingTo({receiver.address()}));
  notifier.Send(AlertsNamed({"lost"}));
  const auto deadline = InAMinute();
  notifier.Drain(deadline);
  EXPECT_LT(std::chrono::steady_clock::now(), deadline);
}

TEST(Notifier, OneRefusedAlertCostsNoOther) {
  Receiver receiver;
  MetricRegistry registry;
  Notifier notifier(&registry);
  notifier.Apply(SendingTo({receiver.address()}));
  std::vector<std::string> names(600);
  for (size_t i = 0; i < names.size(); ++i) names[i] = i == 77 ? "poison" : Cat(i);
  notifier.Send(AlertsNamed(names));
  notifier.Drain(InAMinute());
  EXPECT_THAT(registry.Format(), HasSubstr(Counted("sent_total", receiver, 599)));
  EXPECT_THAT(registry.Format(), HasSubstr(Counted("dropped_total", receiver, 1)));
}

TEST(Notifier, CountsWhatAFullQueueOrTheLackOfATargetDrops) {
  Receiver receiver;
  MetricRegistry registry;
  Notifier notifier(&registry, /*queue_bytes=*/1100);
  notifier.Send(AlertsNamed({"without alerting, nothing is expected"}));
  notifier.Apply(SendingTo({}));
  notifier.Send(AlertsNamed({"nowhere"}));
  EXPECT_THAT(registry.Format(), HasSubstr("dropped_total{alertmanager=\"none\"} 1\n"));

  notifier.Apply(SendingTo({receiver.address()}));
  notifier.Send(AlertsNamed({"old", "mid", "new"}));
  notifier.Drain(InAMinute());
  EXPECT_THAT(registry.Format(), HasSubstr(Counted("dropped_total", receiver, 1)));
  EXPECT_FALSE(absl::StrContains(receiver.taken(), "old"));
}

TEST(Notifier, SendsWhileItIsReloadedAndScraped) {
  Receiver stays;
  Receiver comes_and_goes;
  MetricRegistry registry;
  Notifier notifier(&registry);
  notifier.Apply(SendingTo({stays.address()}));
  {
    const std::jthread reloads([&] {
      for (int i = 0; i < 10; ++i) {
        notifier.Apply(SendingTo({stays.address(), comes_and_goes.address()}));
        notifier.Apply(SendingTo({stays.address()}));
      }
    });
    for (int i = 0; i < 200; ++i) {
      notifier.Send(AlertsNamed({Cat(i)}));
      registry.Format();
    }
  }
  notifier.Drain(InAMinute());
  EXPECT_THAT(registry.Format(), HasSubstr(Counted("sent_total", stays, 200)));
}

NotificationPtr News(const std::string& identity, int64_t ends_at_ms) {
  return std::make_shared<const Notification>(
      Notification{identity, ends_at_ms, Cat(identity, ends_at_ms)});
}

std::vector<std::string> Waiting(const AlertQueue& queue) {
  std::vector<std::string> all;
  for (const auto& [place, alert] : queue.Front(SIZE_MAX, SIZE_MAX)) all.push_back(alert->json);
  return all;
}

TEST(AlertQueue, ARepeatTakesThePlaceOfItsAlertAndAResolutionWaitsBehindIt) {
  AlertQueue queue(SIZE_MAX);
  for (const auto& news : {News("a", 8), News("b", 8), News("a", 9), News("a", 5), News("a", 5)})
    queue.Push(news, {});
  EXPECT_THAT(Waiting(queue), ElementsAre("a9", "b8", "a5"));
  EXPECT_EQ(queue.DelaySeconds(AlertQueue::Time(std::chrono::seconds(7))), 7);
}

TEST(AlertQueue, ARepeatThatComesDuringARequestIsSentButNeverAfterTheResolution) {
  AlertQueue queue(SIZE_MAX);
  for (const auto& news : {News("a", 8), News("b", 8), News("c", 8)}) queue.Push(news, {});
  const AlertQueue::Batch under_way = queue.Front(2, SIZE_MAX);
  for (const auto& news : {News("a", 9), News("b", 9), News("b", 5)}) queue.Push(news, {});
  queue.Remove(under_way, {});
  EXPECT_THAT(Waiting(queue), ElementsAre("c8", "b5", "a9"));
}

}  // namespace
}  // namespace millrace::notifier
