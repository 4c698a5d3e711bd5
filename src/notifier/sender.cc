#include "notifier/sender.h"

#include <algorithm>

#include "base/log.h"

namespace millrace::notifier {
namespace {

constexpr size_t kBatchAlerts = 256;
constexpr size_t kBatchBytes = 1 << 20;
constexpr std::chrono::milliseconds kFirstPause(100);
constexpr std::chrono::milliseconds kLongestPause(5000);

AlertQueue::Time SteadyNow() { return std::chrono::steady_clock::now(); }

MetricName OfAlertmanager(const std::string& alertmanager, const char* name, const char* help) {
  return {name, help, {{"alertmanager", alertmanager}}};
}

}  // namespace

DeliveryMetrics::DeliveryMetrics(MetricRegistry* registry, const std::string& name,
                                 std::function<double()> size,
                                 std::function<double()> delay_seconds)
    : sent(registry, OfAlertmanager(name, "millrace_notifications_sent_total",
                                    "Alerts that the Alertmanager took.")),
      failures(registry, OfAlertmanager(name, "millrace_notifications_failed_requests_total",
                                        "Requests that failed, and are tried again.")),
      dropped(registry, OfAlertmanager(name, "millrace_notifications_dropped_total",
                                       "Alerts that were refused, or found no room or target.")),
      waiting(registry,
              OfAlertmanager(name, "millrace_notifications_waiting", "Alerts in the queue."),
              std::move(size)),
      delay(registry,
            OfAlertmanager(name, "millrace_notifications_delay_seconds",
                           "How long the oldest alert in the queue has waited."),
            std::move(delay_seconds)) {}

Sender::Sender(std::string name, std::string url, Access access, size_t queue_bytes,
               MetricRegistry* registry)
    : name_(std::move(name)),
      poster_(std::move(url)),
      access_(std::move(access)),
      queue_(queue_bytes),
      batch_alerts_(kBatchAlerts),
      metrics_(
          registry, name_,
          [this] {
            const MutexLock lock(mutex_);
            return static_cast<double>(queue_.size());
          },
          [this] {
            const MutexLock lock(mutex_);
            return queue_.DelaySeconds(SteadyNow());
          }),
      thread_(NewThreadPool("notify", 1)) {
  thread_->Post([this] { Run(); });
}

Sender::~Sender() {
  {
    const MutexLock lock(mutex_);
    is_stopped_ = true;
    changed_.NotifyAll();
  }
  thread_.reset();
  const MutexLock lock(mutex_);
  if (queue_.empty()) return;
  Log(LogLevel::kWarn, "giving up the alerts that wait for an Alertmanager",
      {{"alertmanager", name_}, {"alerts", queue_.size()}});
}

void Sender::SetAccess(Access access) {
  const MutexLock lock(mutex_);
  access_ = std::move(access);
}

void Sender::Push(std::span<const NotificationPtr> alerts) {
  size_t dropped = 0;
  {
    const MutexLock lock(mutex_);
    for (const NotificationPtr& alert : alerts) dropped += queue_.Push(alert, SteadyNow());
    changed_.NotifyAll();
  }
  if (dropped == 0) return;
  metrics_.dropped.Add(dropped);
  LogProblem(loss_log_, "dropping the oldest alerts", absl::OutOfRangeError("the queue is full"));
}

void Sender::BeginDrain() {
  const MutexLock lock(mutex_);
  is_draining_ = true;
  changed_.NotifyAll();
}

void Sender::AwaitDrain(AlertQueue::Time deadline) {
  const MutexLock lock(mutex_);
  while (!queue_.empty() && !is_stopped_ && changed_.WaitUntil(mutex_, deadline)) {
  }
}

void Sender::Run() {
  while (const std::optional<Attempt> attempt = AwaitAttempt()) {
    std::string json;
    for (const auto& [place, alert] : attempt->batch)
      json.append(json.empty() ? "[" : ",").append(alert->json);
    json += ']';
    const absl::Status outcome = poster_.Post(attempt->access, json, is_stopped_);
    if (outcome.ok() || !is_stopped_) Conclude(*attempt, outcome);
  }
}

std::optional<Sender::Attempt> Sender::AwaitAttempt() {
  const MutexLock lock(mutex_);
  while (!is_stopped_) {
    if (queue_.empty()) {
      changed_.Wait(mutex_);
    } else if (is_draining_ || SteadyNow() >= next_try_) {
      return Attempt{queue_.Front(batch_alerts_, kBatchBytes), access_, is_draining_};
    } else {
      changed_.WaitUntil(mutex_, next_try_);
    }
  }
  return std::nullopt;
}

void Sender::Conclude(const Attempt& attempt, const absl::Status& outcome) {
  const size_t count = attempt.batch.size();
  const MutexLock lock(mutex_);
  changed_.NotifyAll();
  if (outcome.ok()) {
    metrics_.sent.Add(count);
    queue_.Remove(attempt.batch, SteadyNow());
    batch_alerts_ = std::min(2 * batch_alerts_, kBatchAlerts);
    if (std::exchange(pause_, {}).count() > 0)
      Log(LogLevel::kInfo, "an Alertmanager takes alerts again", {{"alertmanager", name_}});
  } else if (!absl::IsInvalidArgument(outcome)) {
    metrics_.failures.Add();
    LogProblem(failure_log_, "cannot send alerts; they wait in the queue", outcome);
    pause_ = std::clamp(2 * pause_, kFirstPause, kLongestPause);
    next_try_ = SteadyNow() + pause_;
    if (attempt.is_last) is_stopped_ = true;
  } else if (count > 1) {
    batch_alerts_ = count / 2;  // Finds the refused alert, so that the others are not lost with it.
  } else {
    metrics_.dropped.Add();
    queue_.Remove(attempt.batch, SteadyNow());
    const std::string alert = attempt.batch.begin()->second->identity.substr(0, 300);
    LogProblem(loss_log_, "dropping an alert that was refused", Annotate(outcome, alert));
  }
}

void Sender::LogProblem(LogLimiter& limiter, std::string_view message, const absl::Status& cause) {
  if (const std::optional<uint64_t> suppressed = limiter.Admit()) {
    Log(LogLevel::kWarn, message,
        {{"alertmanager", name_}, {"err", cause}, {"suppressed", *suppressed}});
  }
}

}  // namespace millrace::notifier
