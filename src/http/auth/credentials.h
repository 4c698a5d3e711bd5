#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "base/mutex.h"
#include "http/auth/web_config.h"

namespace millrace::http {

// The 32 bytes of the digest.
std::string Sha256(std::string_view text);
bool IsBcryptHash(std::string_view text);

// The users and tokens of one configuration, with a cache of the logins that bcrypt has checked.
// Secrets are compared and cached only as digests, so timing does not reveal them. Thread-safe.
class Credentials {
 public:
  struct Principal {
    std::string description;  // As in: the token "grafana".
    Permissions permissions;
    TenantNames tenants;
  };
  struct Identity {
    const Principal* principal = nullptr;  // Null if the credential is wrong, or not checked yet.
    bool needs_check = false;
  };

  // Keeps the cached valid logins of `previous`, if any, for the users whose hash has not changed.
  Credentials(const std::vector<WebUser>& users, const std::vector<WebToken>& tokens,
              const Credentials* previous = nullptr);

  bool empty() const { return users_.empty() && tokens_.empty(); }

  // Looks up the user or token of an Authorization header. Never runs bcrypt. A token is also
  // accepted as the password of any user name, which is how a browser can send one.
  Identity Identify(std::string_view authorization) const;
  // Runs bcrypt if the login is not cached, so that Identify() knows the answer. Too slow for an
  // I/O thread.
  void Check(std::string_view authorization) const;

 private:
  struct User {
    Principal principal;
    std::string name;
    std::string bcrypt_hash;
  };

  const Principal* FindToken(std::string_view token) const;
  // `login` is name:password.
  std::string KeyOf(std::string_view login) const;
  Identity Recall(const std::string& key) const;

  absl::flat_hash_map<std::string, User> users_;        // By name.
  absl::flat_hash_map<std::string, Principal> tokens_;  // By digest.
  std::array<char, 16> salt_;

  // Two caches, so that wrong guesses cannot evict valid logins.
  mutable Mutex mutex_;
  mutable absl::flat_hash_map<std::string, const User*> valid_logins_ ABSL_GUARDED_BY(mutex_);
  mutable absl::flat_hash_set<std::string> invalid_logins_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::http
