#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "base/executor.h"
#include "base/log_limiter.h"
#include "base/metrics.h"
#include "base/mutex.h"
#include "notifier/alert_queue.h"
#include "notifier/poster.h"

namespace millrace::notifier {

// The metrics of one Alertmanager.
struct DeliveryMetrics {
  DeliveryMetrics(MetricRegistry* registry, const std::string& name, std::function<double()> size,
                  std::function<double()> delay_seconds);

  CounterMetric sent;
  CounterMetric failures;
  CounterMetric dropped;
  SampledMetric waiting;
  SampledMetric delay;
};

// The queue and the thread of one Alertmanager. Thread-safe.
class Sender {
 public:
  // `name` is for logs and metrics.
  Sender(std::string name, std::string url, Access access, size_t queue_bytes,
         MetricRegistry* registry);
  // Gives up what is waiting or under way.
  ~Sender();

  void SetAccess(Access access);
  void Push(std::span<const NotificationPtr> alerts);

  // Ends the pause before the next try. If that try fails, there is no other.
  void BeginDrain();
  void AwaitDrain(AlertQueue::Time deadline);

 private:
  struct Attempt {
    AlertQueue::Batch batch;
    Access access;
    bool is_last = false;
  };

  void Run();
  // Returns nullopt once the sender is stopped.
  std::optional<Attempt> AwaitAttempt();
  void Conclude(const Attempt& attempt, const absl::Status& outcome);
  void LogProblem(LogLimiter& limiter, std::string_view message, const absl::Status& cause);

  const std::string name_;
  Poster poster_;
  std::atomic<bool> is_stopped_ = false;
  LogLimiter failure_log_;
  LogLimiter loss_log_;

  Mutex mutex_;
  CondVar changed_;
  Access access_ ABSL_GUARDED_BY(mutex_);
  AlertQueue queue_ ABSL_GUARDED_BY(mutex_);
  size_t batch_alerts_ ABSL_GUARDED_BY(mutex_);
  std::chrono::milliseconds pause_ ABSL_GUARDED_BY(mutex_){0};  // 0 unless the last try failed.
  AlertQueue::Time next_try_ ABSL_GUARDED_BY(mutex_);
  bool is_draining_ ABSL_GUARDED_BY(mutex_) = false;

  DeliveryMetrics metrics_;
  std::unique_ptr<Executor> thread_;
};

}  // namespace millrace::notifier
