#include "notifier/poster.h"

#include <algorithm>
#include <chrono>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "http/net/secret_file.h"

namespace millrace::notifier {
namespace {

struct SecretHeaders {
  std::vector<std::pair<std::string, std::string>> headers;
  std::vector<std::pair<std::string, std::string>> redactions;
};

absl::StatusOr<std::string> ReadSecret(const Secret& secret, std::string_view role) {
  const absl::StatusOr<std::string> contents =
      secret.file.empty() ? secret.text : http::ReadPasswordFile(secret.file);
  MR_TRY(Annotate(contents.status(), Cat("the file of ", role)));
  const std::string_view text = http::TrimSecret(*contents);
  if (text.empty() && !secret.file.empty())
    return absl::InvalidArgumentError(Cat("the file of ", role, " is empty"));
  if (std::ranges::any_of(text, absl::ascii_iscntrl))
    return absl::InvalidArgumentError(Cat(role, " must be one line of text"));
  return std::string(text);
}

absl::StatusOr<SecretHeaders> ReadHeaders(const Access& access) {
  SecretHeaders result;
  const auto hide = [&result](const std::string& text) {
    if (!text.empty()) result.redactions.emplace_back(text, "<secret>");
    return text;
  };
  if (!access.scheme.empty()) {
    const bool is_basic = access.scheme == "Basic";
    MR_ASSIGN(const std::string username, ReadSecret(access.username, "the username"));
    MR_ASSIGN(std::string credential,
              ReadSecret(access.credential, is_basic ? "the password" : "the token"));
    if (is_basic) credential = absl::Base64Escape(Cat(username, ":", hide(credential)));
    result.headers.emplace_back("Authorization", Cat(access.scheme, " ", hide(credential)));
  }
  for (const auto& [name, secret] : access.headers) {
    MR_ASSIGN(const std::string value, ReadSecret(secret, Cat("the header ", name)));
    result.headers.emplace_back(name, hide(value));
  }
  return result;
}

// Reading a short body to its end also lets the connection be used again.
std::string StartOfBody(http::ClientReply& reply) {
  std::string body(16 << 10, '\0');
  size_t size = 0;
  for (size_t more = 1; more > 0 && size < body.size(); size += more)
    more = reply.Read(std::span(body).subspan(size)).value_or(0);
  body.resize(size);
  return body;
}

absl::Status OutcomeOf(http::ClientReply& reply, const SecretHeaders& secrets) {
  constexpr size_t kShownBytes = 300;
  const std::string body = StartOfBody(reply);
  if (reply.status / 100 == 2) return absl::OkStatus();
  const std::string answer = Cat("the answer is status ", reply.status);
  if (reply.status == 400 || reply.status == 413 || reply.status == 422) {
    const std::string shown = absl::StrReplaceAll(body, secrets.redactions).substr(0, kShownBytes);
    return absl::InvalidArgumentError(Cat(answer, ": ", http::TrimSecret(shown)));
  }
  const char* const hint = reply.status == 401 || reply.status == 403 ? "; check the credentials"
                           : reply.status == 404                      ? "; check path_prefix"
                           : reply.status / 100 == 3
                               ? ", a redirect; name its address as the target"
                               : "";
  return absl::UnavailableError(answer + hint);
}

absl::Status AsPassing(const absl::Status& status) {
  return status.ok() ? status : absl::UnavailableError(status.message());
}

}  // namespace

absl::Status CheckAccess(const Access& access, bool has_tls) {
  MR_TRY(ReadHeaders(access).status());
  return http::ClientIdentity::Load(access.tls, has_tls).status();
}

absl::Status Poster::PrepareClient(const Access& access) {
  MR_ASSIGN(const http::ClientIdentity identity,
            http::ClientIdentity::Load(access.tls, url_.starts_with("https:")));
  std::string key = Cat(identity.authorities, "\n", identity.certificate, "\n", identity.key, "\n",
                        identity.server_name, "\n", identity.verifies_server, access.timeout_ms);
  if (client_ && key == client_key_) return absl::OkStatus();
  MR_ASSIGN(client_, http::HttpClient::Create({.url = url_,
                                               .timeout_ms = access.timeout_ms,
                                               .url_flag = "the target",
                                               .access = access.tls,
                                               .timeout_flag = "timeout"}));
  client_key_ = std::move(key);
  return absl::OkStatus();
}

absl::Status Poster::Post(const Access& access, std::string_view json,
                          const std::atomic<bool>& is_cancelled) {
  const absl::StatusOr<SecretHeaders> secrets = ReadHeaders(access);
  MR_TRY(AsPassing(secrets.status()));
  MR_TRY(AsPassing(PrepareClient(access)));
  http::ClientRequest request = {
      .method = "POST",
      .headers = {{"Content-Type", "application/json"}},
      .body = json,
      .follows_redirects = access.follows_redirects && secrets->headers.empty(),
      .uses_proxy_variables = access.uses_proxy_variables};
  for (const auto& [name, value] : secrets->headers) request.headers.push_back({name, value});
  const auto start = std::chrono::steady_clock::now();
  request.check = [&] {
    if (is_cancelled) return absl::CancelledError("stopped");
    const std::chrono::duration<double, std::milli> waited =
        std::chrono::steady_clock::now() - start;
    if (waited.count() < static_cast<double>(access.timeout_ms)) return absl::OkStatus();
    return absl::DeadlineExceededError(
        Cat("no answer within ", FormatDuration(access.timeout_ms), " (timeout)"));
  };
  const absl::StatusOr<std::unique_ptr<http::ClientReply>> reply = client_->Send(request);
  return reply.ok() ? OutcomeOf(**reply, *secrets) : AsPassing(reply.status());
}

}  // namespace millrace::notifier
