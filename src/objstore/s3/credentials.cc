#include "objstore/s3/credentials.h"

#include <algorithm>
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "base/log.h"
#include "base/text_scan.h"
#include "objstore/s3/aws_variables.h"
#include "objstore/s3/roles.h"

namespace millrace::objstore {
namespace {

CredentialSource FixedKeys(std::string name, AccessKeys keys) {
  return {std::move(name),
          [keys = std::move(keys)](const CallContext&) { return ExpiringKeys{keys}; }};
}

// Reads one section of a shared credentials file. The id is empty if it has no keys.
absl::StatusOr<AccessKeys> ReadProfile(const std::string& path, const std::string& profile) {
  const absl::StatusOr<std::string> text = http::ReadPasswordFile(path);
  MR_TRY(Annotate(text.status(), path));
  Fields values;
  bool is_inside = false;
  for (const absl::string_view piece : absl::StrSplit(*text, absl::ByAnyChar("\r\n"))) {
    std::string_view line(piece.data(), piece.size());
    line = http::TrimSecret(line.substr(0, line.find_first_of("#;")));  // No key has these.
    if (line.starts_with('[')) {
      is_inside = http::TrimSecret(line.substr(1, line.find(']') - 1)) == profile;
    } else if (is_inside) {
      const std::string name =
          absl::AsciiStrToLower(ToAbsl(http::TrimSecret(TakeUntil(line, '='))));
      values[name] = http::TrimSecret(line);
    }
  }
  return AccessKeys{values["aws_access_key_id"], values["aws_secret_access_key"],
                    values["aws_session_token"]};
}

// Returns nullopt if no profile is named, and the default one has no keys.
absl::StatusOr<std::optional<CredentialSource>> ProfileSource(const Variables& variables) {
  const std::string named = FirstVariable(variables, {"AWS_PROFILE"});
  const std::string profile = named.empty() ? "default" : named;
  std::string path = variables("AWS_SHARED_CREDENTIALS_FILE");
  if (path.empty()) {
    path = Cat(variables("HOME"), "/.aws/credentials");
    std::error_code error;
    if (named.empty() && !std::filesystem::exists(path, error)) return std::nullopt;
  }
  const std::string name = Cat("the profile ", Quote(profile), " of ", path);
  MR_ASSIGN(const AccessKeys keys, ReadProfile(path, profile));
  if (keys.id.empty() && named.empty()) return std::nullopt;
  if (keys.id.empty()) return absl::PermissionDeniedError(Cat(name, " has no aws_access_key_id"));
  // Reads the file at each fetch, since a tool may have put new temporary keys there.
  return CredentialSource{name, [=](const CallContext&) -> absl::StatusOr<ExpiringKeys> {
                            MR_ASSIGN(AccessKeys current, ReadProfile(path, profile));
                            return ExpiringKeys{std::move(current)};
                          }};
}

absl::StatusOr<ExpiringKeys> CheckedKeys(absl::StatusOr<ExpiringKeys> fetched) {
  if (!fetched.ok()) return fetched;
  const AccessKeys& keys = fetched->keys;
  if (keys.id.empty() || keys.secret.empty())
    return absl::PermissionDeniedError("the access key or the secret key is missing");
  if (!std::ranges::all_of(keys.id + keys.session_token, absl::ascii_isgraph))
    return absl::PermissionDeniedError("an access key or a token is ASCII with no blank");
  return fetched;
}

}  // namespace

absl::StatusOr<CredentialSource> ChooseCredentialSource(const S3Config& config,
                                                        const Variables& variables) {
  if (!config.access_key.empty())
    return FixedKeys("access_key", {config.access_key, config.secret_key, config.session_token});
  AccessKeys keys = {FirstVariable(variables, {"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"}),
                     FirstVariable(variables, {"AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"}),
                     FirstVariable(variables, {"AWS_SESSION_TOKEN"})};
  if (!keys.id.empty() || !keys.secret.empty())
    return FixedKeys("AWS_ACCESS_KEY_ID", std::move(keys));

  MR_ASSIGN(std::optional<CredentialSource> source, ProfileSource(variables));
  for (const auto role : {WebIdentitySource, ContainerRoleSource, InstanceRoleSource}) {
    if (source) break;
    MR_ASSIGN(source, role(config, variables));
  }
  if (source) return *std::move(source);
  return absl::PermissionDeniedError(
      "there are no credentials; set access_key and secret_key in the config, AWS_ACCESS_KEY_ID "
      "and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or aws_sdk_auth: true for an instance's role");
}

absl::StatusOr<AccessKeys> Credentials::Get(const CallContext& context) {
  constexpr int64_t kRenewBeforeMs = 5 * 60'000;
  constexpr int64_t kFetchPauseMs = 10'000;
  const int64_t now_ms = clock_.NowMs();
  std::optional<AccessKeys> still_valid;
  {
    const MutexLock lock(mutex_);
    if (held_ && now_ms < held_->expiry_ms) {
      if (now_ms < held_->expiry_ms - kRenewBeforeMs || now_ms < next_fetch_ms_) return held_->keys;
      still_valid = held_->keys;
    }
    next_fetch_ms_ = now_ms + kFetchPauseMs;
  }
  const absl::StatusOr<ExpiringKeys> fetched = CheckedKeys(source_.fetch(context));
  if (fetched.ok()) {
    const MutexLock lock(mutex_);
    held_ = *fetched;
    return fetched->keys;
  }
  const absl::Status error = Annotate(fetched.status(), Cat("no keys from ", source_.name));
  if (!still_valid) return error;
  Log(LogLevel::kWarn, "cannot renew the bucket's keys, which expire soon", {{"err", error}});
  return *still_valid;
}

void Credentials::Forget() {
  const MutexLock lock(mutex_);
  held_.reset();
}

}  // namespace millrace::objstore
