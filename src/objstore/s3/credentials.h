#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/mutex.h"
#include "objstore/bucket_config.h"
#include "objstore/s3/signature.h"

namespace millrace::objstore {

struct ExpiringKeys {
  AccessKeys keys;
  int64_t expiry_ms = std::numeric_limits<int64_t>::max();
};

struct CredentialSource {
  std::string name;  // For messages, as in "AWS_ACCESS_KEY_ID".
  std::function<absl::StatusOr<ExpiringKeys>(const CallContext&)> fetch;
};

// The first that is set of: the config's keys, the environment's, the shared profile, a web
// identity, a container's role and an instance's role. A role is chosen only if the config or the
// environment names it. Sends no request.
absl::StatusOr<CredentialSource> ChooseCredentialSource(const S3Config& config,
                                                        const Variables& variables);

// The keys of a source, fetched again shortly before they expire. Thread-safe.
class Credentials {
 public:
  Credentials(CredentialSource source, const Clock& clock)
      : source_(std::move(source)), clock_(clock) {}

  const std::string& source_name() const { return source_.name; }

  // If the source fails, the old keys serve until they expire.
  absl::StatusOr<AccessKeys> Get(const CallContext& context);
  // Call this when the server says that the keys have expired.
  void Forget();

 private:
  const CredentialSource source_;
  const Clock& clock_;
  Mutex mutex_;  // Never held during a fetch.
  std::optional<ExpiringKeys> held_ ABSL_GUARDED_BY(mutex_);
  int64_t next_fetch_ms_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::objstore
