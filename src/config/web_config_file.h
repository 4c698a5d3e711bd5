#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "base/metrics.h"
#include "base/mutex.h"
#include "base/periodic_task.h"
#include "base/status.h"
#include "http/auth/web_config.h"
#include "http/server/server.h"

namespace millrace::config {

// Keeps a server's policy in step with --web.config.file and the files that it names. A bad file
// is logged, and the old policy stays. Thread-safe.
class WebConfigFile {
 public:
  // Null if `path` is empty.
  static absl::StatusOr<std::unique_ptr<WebConfigFile>> Open(const std::string& path,
                                                             MetricRegistry* registry = nullptr);

  WebConfigFile(std::string path, const http::WebConfig& config,
                std::shared_ptr<const http::WebPolicy> policy, MetricRegistry* registry);

  std::shared_ptr<const http::WebPolicy> policy() const;

  // Checks the files each second, because certificates are renewed without a signal. Destroy the
  // result before `server` and this object.
  std::unique_ptr<PeriodicTask> Watch(http::Server& server);
  // Applies the files as they are now.
  absl::Status Reload(http::Server& server);

 private:
  absl::Status Apply(const absl::StatusOr<http::WebConfig>& config, http::Server& server)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string path_;

  mutable Mutex mutex_;
  std::shared_ptr<const http::WebPolicy> policy_ ABSL_GUARDED_BY(mutex_);
  absl::StatusOr<http::WebConfig> last_seen_ ABSL_GUARDED_BY(mutex_);
  absl::StatusOr<http::WebConfig> last_tried_ ABSL_GUARDED_BY(mutex_);

  std::atomic<bool> succeeded_ = true;
  SampledMetric succeeded_metric_;
  std::optional<SampledMetric> expiry_metric_;
};

}  // namespace millrace::config
