#include "config/web_config_file.h"

#include <filesystem>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "config/web_config_text.h"
#include "http/auth/web_policy.h"
#include "http/net/secret_file.h"

namespace millrace::config {
namespace {

absl::StatusOr<http::WebConfig> ReadWebConfig(const std::string& path) {
  MR_ASSIGN(const std::string yaml, http::ReadSecretFile(path));
  return ParseWebConfig(yaml, std::filesystem::path(path).parent_path());
}

// Rejects a file that probably disables authentication by mistake: a failed template leaves an
// empty file, or an empty list of users.
absl::Status CheckMeantToBeOpen(const http::WebConfig& config) {
  if (config.has_credential_keys) {
    return absl::InvalidArgumentError(
        "basic_auth_users and bearer_tokens list nobody; to let anyone in, remove these keys");
  }
  if (config != http::WebConfig()) return absl::OkStatus();
  return absl::InvalidArgumentError("the file sets nothing; to let anyone in, leave out the flag");
}

absl::StatusOr<std::shared_ptr<const http::WebPolicy>> PolicyOf(
    const absl::StatusOr<http::WebConfig>& config, const std::string& path,
    const http::WebPolicy* previous) {
  const std::string context = Cat(path, " (--web.config.file)");
  MR_TRY(Annotate(config.status(), context));
  auto policy = http::WebPolicy::Create(*config, previous);
  MR_TRY(Annotate(policy.status(), context));
  if (!(*policy)->is_protected()) MR_TRY(Annotate(CheckMeantToBeOpen(*config), context));
  return policy;
}

void LogWebConfig(std::string_view message, const http::WebConfig& config) {
  Log(LogLevel::kInfo, message,
      {{"tls", config.tls ? "on" : "off"},
       {"users", config.users.size()},
       {"tokens", config.tokens.size()}});
}

}  // namespace

absl::StatusOr<std::unique_ptr<WebConfigFile>> WebConfigFile::Open(const std::string& path,
                                                                   MetricRegistry* registry) {
  if (path.empty()) return nullptr;
  const absl::StatusOr<http::WebConfig> config = ReadWebConfig(path);
  MR_ASSIGN(auto policy, PolicyOf(config, path, nullptr));
  LogWebConfig("read the web config", *config);
  return std::make_unique<WebConfigFile>(path, *config, std::move(policy), registry);
}

WebConfigFile::WebConfigFile(std::string path, const http::WebConfig& config,
                             std::shared_ptr<const http::WebPolicy> policy,
                             MetricRegistry* registry)
    : path_(std::move(path)),
      policy_(std::move(policy)),
      last_seen_(config),
      last_tried_(config),
      succeeded_metric_(registry,
                        {"millrace_web_config_last_reload_successful",
                         "0 while --web.config.file is bad, and an older one is in force."},
                        [this] { return succeeded_ ? 1 : 0; }) {
  if (!config.tls) return;
  expiry_metric_.emplace(registry,
                         MetricName{"millrace_http_tls_certificate_expiry_timestamp_seconds",
                                    "When the server's certificate ends."},
                         [this] { return this->policy()->tls()->expiry(); });
}

std::shared_ptr<const http::WebPolicy> WebConfigFile::policy() const {
  const MutexLock lock(mutex_);
  return policy_;
}

std::unique_ptr<PeriodicTask> WebConfigFile::Watch(http::Server& server) {
  return std::make_unique<PeriodicTask>("web-config", [this, &server] {
    absl::StatusOr<http::WebConfig> config = ReadWebConfig(path_);
    const MutexLock lock(mutex_);
    // Waits until two reads in a row agree, so that a half-written file is never applied.
    if (config == last_seen_ && config != last_tried_) Apply(config, server).IgnoreError();
    last_seen_ = std::move(config);
    return absl::OkStatus();
  });
}

absl::Status WebConfigFile::Reload(http::Server& server) {
  absl::StatusOr<http::WebConfig> config = ReadWebConfig(path_);
  const MutexLock lock(mutex_);
  last_seen_ = config;
  return config != last_tried_ || !succeeded_ ? Apply(config, server) : absl::OkStatus();
}

absl::Status WebConfigFile::Apply(const absl::StatusOr<http::WebConfig>& config,
                                  http::Server& server) {
  last_tried_ = config;
  const auto policy = PolicyOf(config, path_, policy_.get());
  succeeded_ = policy.ok();
  if (!policy.ok()) {
    Log(LogLevel::kError, "cannot reload the web config; the old one stays",
        {{"err", policy.status()}});
    return policy.status();
  }
  policy_ = *policy;
  server.SetPolicy(policy_);
  LogWebConfig("reloaded the web config", *config);
  if (policy_->needs_credential() && policy_->credentials().empty()) {
    Log(LogLevel::kWarn,
        "the web config has no user or token left, so every request gets 503; "
        "turning authentication off needs a restart");
  }
  return absl::OkStatus();
}

}  // namespace millrace::config
