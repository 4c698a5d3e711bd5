#include "http/client/client.h"

#include <absl/strings/match.h>
#include <curl/curl.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "http/client/client_transfer.h"

namespace millrace::http {
namespace {

constexpr int kMaxRedirects = 10;

bool IsRedirect(int status) {
  return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

// The URL for a message. Omits the query, in which a redirect may carry a secret.
std::string PlaceOf(const HttpUrl& url) { return Cat(url.origin(), url.path); }

absl::Status CheckRedirect(const ClientRequest& request, int status, const HttpUrl& from,
                           const HttpUrl& to) {
  std::string_view obstacle;
  if (from.is_https && !to.is_https) {
    obstacle = "which has no TLS";
  } else if (request.streamed_body != nullptr) {
    obstacle = "and an upload cannot be sent again";
  } else if (request.method != "GET" && status < 307) {
    obstacle = "in a way that would drop the request's body";
  } else {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      Cat(from.authority, " redirects to ", PlaceOf(to), ", ", obstacle));
}

}  // namespace

void AddParameter(std::string& target, std::string_view name, std::string_view value) {
  if (value.empty()) return;
  const auto escaped = [](std::string_view text) {
    return TakeCurlText(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())));
  };
  target += Cat(absl::StrContains(target, '?') ? "&" : "?", escaped(name), "=", escaped(value));
}

// Follows redirects itself, because libcurl would show the client certificate to any host.
absl::StatusOr<std::unique_ptr<ClientReply>> HttpClient::Send(const ClientRequest& request) const {
  HttpUrl url = home_;
  std::string_view query = request.target;
  url.path += TakeUntil(query, '?');
  url.query = query;
  const ClientIdentity stranger = {.authorities = identity_.authorities};
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    auto reply = std::make_unique<ClientTransfer>(*pool_, url, timeout_ms_, timeout_flag_);
    MR_TRY(reply->Start(request, url.HasOriginOf(home_) ? identity_ : stranger));
    const std::string location = reply->Header("Location");
    if (!IsRedirect(reply->status) || location.empty() || !request.follows_redirects) {
      // A proxy's login page comes with status 200, and must not be mistaken for data.
      if (redirects == 0 || MediaType(reply->content_type) != "text/html") return reply;
      return absl::FailedPreconditionError(
          Cat(home_.authority, " redirects to the web page ", PlaceOf(url)));
    }
    absl::StatusOr<HttpUrl> next = url.Follow(location);
    MR_TRY(Annotate(next.status(), Cat("cannot follow the redirect of ", url.authority)));
    MR_TRY(CheckRedirect(request, reply->status, url, *next));
    url = *std::move(next);
  }
  return absl::FailedPreconditionError(
      Cat(home_.authority, " redirects more than ", kMaxRedirects, " times"));
}

absl::StatusOr<HttpClient> HttpClient::Create(const ClientOptions& options) {
  absl::StatusOr<HttpUrl> url = HttpUrl::Parse(options.url);
  if (url.ok() && options.url.find_first_of("?#") != std::string::npos) {
    url = absl::InvalidArgumentError("the URL may not have a query or a fragment");
  }
  MR_TRY(Annotate(url.status(), options.url_flag));
  while (url->path.ends_with('/')) url->path.pop_back();
  HttpClient client;
  MR_ASSIGN(client.identity_, ClientIdentity::Load(options.access, url->is_https));
  client.home_ = *std::move(url);
  client.timeout_ms_ = options.timeout_ms;
  client.timeout_flag_ = options.timeout_flag;
  client.pool_ = std::make_shared<ConnectionPool>();
  return client;
}

absl::StatusOr<std::string> ClientReply::ReadBody() {
  constexpr size_t kStepBytes = 16 << 10;
  std::string body;
  while (true) {
    const size_t start = body.size();
    body.resize(start + kStepBytes);
    MR_ASSIGN(const size_t size, Read(std::span(body).subspan(start)));
    body.resize(start + size);
    if (size == 0) return body;
  }
}

}  // namespace millrace::http
