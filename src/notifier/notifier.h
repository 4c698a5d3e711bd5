#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/metrics.h"
#include "base/status.h"
#include "model/labels.h"
#include "notifier/settings.h"

namespace millrace::notifier {

// A firing or resolved alert. Its labels identify it.
struct Alert {
  Labels labels;
  Labels annotations;
  int64_t starts_at_ms = 0;  // When it began to fire.
  int64_t ends_at_ms = 0;    // When it was resolved, or else until when this news holds.
  std::string generator_url;
};

// The URLs of /api/v1/alertmanagers.
struct AlertmanagerList {
  std::vector<std::string> active;
  std::vector<std::string> dropped;  // By relabel_configs.
};

// Delivers each alert to every Alertmanager. Each of those has a queue and a thread of its own, so
// a dead one holds up no other, and a failed request is tried again. Thread-safe.
class Notifier {
 public:
  // `queue_bytes` bounds each queue. Sends nowhere until Apply().
  explicit Notifier(MetricRegistry* registry, size_t queue_bytes = 64 << 20);
  // Gives up the alerts that still wait.
  ~Notifier();

  // An Alertmanager that stays keeps its queue.
  void Apply(Settings settings);
  // Reads the target files again. Call it every second or so.
  void RefreshTargets();

  // Adds the external labels, relabels and queues. Never waits for the network.
  void Send(std::span<const Alert> alerts);

  // Waits until each Alertmanager has taken its alerts or failed once more. Call it last.
  void Drain(std::chrono::steady_clock::time_point deadline);

  AlertmanagerList alertmanagers() const;

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::notifier
