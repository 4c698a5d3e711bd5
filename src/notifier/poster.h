#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "http/client/client.h"
#include "notifier/settings.h"

namespace millrace::notifier {

// Reads every file that a request would.
absl::Status CheckAccess(const Access& access, bool has_tls);

// Makes the requests to one Alertmanager. For one thread at a time.
class Poster {
 public:
  explicit Poster(std::string url) : url_(std::move(url)) {}

  // Returns InvalidArgument only if the Alertmanager refuses the alerts themselves, so that another
  // try cannot help. Ends early once `is_cancelled`. No error shows a secret.
  absl::Status Post(const Access& access, std::string_view json,
                    const std::atomic<bool>& is_cancelled);

 private:
  // Keeps the client, and so its connection, until a setting or a certificate changes.
  absl::Status PrepareClient(const Access& access);

  const std::string url_;
  std::optional<http::HttpClient> client_;
  std::string client_key_;
};

}  // namespace millrace::notifier
