#include "objstore/s3/s3_client.h"

#include <algorithm>
#include <random>
#include <thread>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "base/log.h"
#include "objstore/s3/aws_variables.h"

namespace millrace::objstore {
namespace {

template <typename T>
bool IsOneOf(const T& value, std::initializer_list<std::type_identity_t<T>> choices) {
  return std::ranges::find(choices, value) != choices.end();
}

bool IsPlainName(std::string_view name) {
  return !name.empty() && name.front() != '.' && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  });
}

bool IsAmazonHost(std::string_view host) {
  return (host.starts_with("s3.") || host.starts_with("s3-")) &&
         (host.ends_with(".amazonaws.com") || host.ends_with(".amazonaws.com.cn"));
}

// As in s3.eu-west-1.amazonaws.com, s3.dualstack.eu-west-1.amazonaws.com or s3-eu-west-1.
std::string RegionOfAmazonHost(const std::string& host) {
  const std::vector<std::string> names =
      absl::StrSplit(host.substr(0, host.find(".amazonaws.")), '.');
  const std::string last = names.back().substr(names.back().starts_with("s3-") ? 3 : 0);
  return std::ranges::count(last, '-') >= 2 ? last : "";
}

bool SuitsVirtualHosting(const http::HttpUrl& url, std::string_view bucket) {
  // A certificate for *.HOST does not cover a name with a dot.
  if (url.is_https && bucket.find('.') != bucket.npos) return false;
  return IsAmazonHost(url.host) || url.host == "storage.googleapis.com" ||
         url.host.ends_with(".aliyuncs.com");
}

// Sleeps for a random time that doubles with each retry, so that clients do not return together.
absl::Status BackOff(int retry, const CallContext& context) {
  using std::chrono::milliseconds;
  const int longest_ms = std::min(50 << std::min(retry, 10), 5000);
  std::random_device random;
  const milliseconds pause(std::uniform_int_distribution(longest_ms / 2, longest_ms)(random));
  const auto end = std::chrono::steady_clock::now() + pause;
  while (std::chrono::steady_clock::now() < end) {
    MR_TRY(context.Check());
    std::this_thread::sleep_for(milliseconds(10));
  }
  return context.Check();
}

}  // namespace

absl::StatusOr<S3Address> S3Address::Of(const S3Config& config, const Variables& variables) {
  if (!IsPlainName(config.bucket))
    return absl::InvalidArgumentError(Cat(Quote(config.bucket), " is not the name of a bucket"));
  absl::StatusOr<http::HttpUrl> url = http::HttpUrl::Parse(config.endpoint);
  MR_TRY(Annotate(url.status(), "endpoint"));
  if (url->path != "/" || !url->query.empty())
    return absl::InvalidArgumentError("endpoint: give only the host and the port, with no path");
  // libcurl leaves the default port out of the Host header, which is signed.
  const std::string default_port = url->is_https ? ":443" : ":80";
  if (url->authority.ends_with(default_port))
    url->authority.resize(url->authority.size() - default_port.size());
  const bool is_virtual = config.lookup == BucketLookup::kAuto
                              ? SuitsVirtualHosting(*url, config.bucket)
                              : config.lookup == BucketLookup::kVirtualHosted;
  if (is_virtual) url->authority = Cat(config.bucket, ".", url->authority);

  S3Address address = {url->origin(), url->authority, is_virtual ? "" : Cat("/", config.bucket),
                       config.region, /*region_is_guessed=*/config.region.empty()};
  if (address.region.empty() && IsAmazonHost(url->host))
    address.region = RegionOfAmazonHost(url->host);
  if (address.region.empty()) address.region = RegionVariable(variables);
  if (address.region.empty()) address.region = "us-east-1";
  if (IsPlainName(address.region)) return address;
  return absl::InvalidArgumentError(Cat(Quote(address.region), " is not the name of a region"));
}

absl::StatusOr<std::unique_ptr<S3Client>> S3Client::Create(const S3Config& config,
                                                           const Variables& variables,
                                                           const Clock& clock) {
  MR_ASSIGN(S3Address address, S3Address::Of(config, variables));
  MR_ASSIGN(const http::ClientAccess access, WithCaBundle(config.tls, address.origin, variables));
  MR_ASSIGN(http::HttpClient http,
            http::HttpClient::Create({.url = address.origin,
                                      .timeout_ms = config.timeout_ms,
                                      .url_flag = "endpoint",
                                      .access = access,
                                      .timeout_flag = "response_header_timeout"}));
  MR_ASSIGN(CredentialSource source, ChooseCredentialSource(config, variables));
  return std::make_unique<S3Client>(config, std::move(address), std::move(http), std::move(source),
                                    clock);
}

S3Client::S3Client(const S3Config& config, S3Address address, http::HttpClient http,
                   CredentialSource source, const Clock& clock)
    : address_(std::move(address)),
      http_(std::move(http)),
      max_retries_(config.max_retries),
      logs_requests_(config.logs_requests),
      clock_(clock),
      credentials_(std::move(source), clock),
      region_(address_.region) {}

std::string S3Client::region() const {
  const MutexLock lock(mutex_);
  return region_;
}

absl::StatusOr<S3Reply> S3Client::Send(const S3Request& request, const CallContext& context) {
  const std::string body_sha256 = Sha256Hex(request.body);
  for (int retry = 0;; ++retry) {
    absl::StatusOr<S3Reply> reply = Attempt(request, body_sha256, context);
    if (!absl::IsUnavailable(reply.status())) return reply;
    if (retry == max_retries_) return Annotate(reply.status(), Cat("tried ", retry + 1, " times"));
    if (const absl::Status ended = BackOff(retry, context); !ended.ok())
      return absl::Status(ended.code(), Cat(ended.message(), ": ", reply.status().message()));
  }
}

absl::StatusOr<S3Reply> S3Client::Attempt(const S3Request& request, const std::string& body_sha256,
                                          const CallContext& context) {
  MR_ASSIGN(const AccessKeys keys, credentials_.Get(context));
  const std::string path = Cat(address_.bucket_path, "/", UriEncode(request.key, "/"));
  const std::string query = EncodeQuery(request.query);
  const std::string signed_region = region();
  Fields headers = request.headers;
  headers["host"] = address_.host;
  Sign({request.method, path, query, body_sha256, signed_region, clock_.NowMs()}, keys, headers);
  headers.erase("host");  // The HTTP client adds it.

  http::ClientRequest sent = {.method = request.method,
                              .target = Cat(path, "?", query),
                              .body = request.body,
                              .follows_redirects = false,
                              .check = [&] { return context.Check(); }};
  for (const auto& [name, value] : headers) sent.headers.push_back({name, value});
  MR_ASSIGN(const auto answer, http_.Send(sent));
  if (logs_requests_) {
    Log(LogLevel::kInfo, "S3 request",
        {{"method", request.method}, {"target", sent.target}, {"status", answer->status}});
  }
  S3Reply reply = {answer->status, answer->Header("ETag"), answer->Header("Content-Range")};
  MR_ASSIGN(reply.body, answer->ReadBody());

  const bool is_success = reply.status / 100 == 2;
  if (is_success && request.expected_root.empty()) return reply;
  reply.xml = XmlElement::Parse(reply.body).value_or(XmlElement());
  if (is_success && reply.xml.name == request.expected_root) return reply;
  if (!is_success || reply.xml.name == "Error")
    return Explain(*answer, reply.xml, keys, signed_region);
  if (http::MediaType(answer->content_type) == "text/html")
    return absl::FailedPreconditionError("the endpoint answers with a web page, and is not S3");
  return absl::UnavailableError(Cat("the reply is not a whole ", request.expected_root));
}

absl::Status S3Client::Explain(const http::ClientReply& reply, const XmlElement& error,
                               const AccessKeys& keys, const std::string& signed_region) {
  // The other fields of an error may repeat the request's headers.
  const std::string_view code = error["Code"].text;
  std::string text = Cat(code, ": ", error["Message"].text);
  for (const std::string* secret : {&keys.session_token, &keys.secret})
    if (!secret->empty()) absl::StrReplaceAll({{*secret, "<secret>"}}, &text);
  const std::string answer = Cat(address_.host, " answered ", reply.status,
                                 code.empty() ? "" : Cat(" ", Quote(text.substr(0, 300))));

  std::string wanted = error["Region"].text;
  if (wanted.empty()) wanted = reply.Header("x-amz-bucket-region");
  const bool is_redirect = reply.status / 100 == 3;
  if ((is_redirect || reply.status == 400) && IsPlainName(wanted) && wanted != signed_region) {
    const std::string cause =
        Cat("the bucket is in the region ", wanted, ", not in ", signed_region);
    if (is_redirect || !address_.region_is_guessed)
      return absl::FailedPreconditionError(Cat(cause, "; correct the region and the endpoint"));
    const MutexLock lock(mutex_);
    region_ = wanted;
    return absl::UnavailableError(cause);
  }
  if (IsOneOf(code, {"ExpiredToken", "TokenRefreshRequired"})) {
    credentials_.Forget();
    return absl::UnavailableError(Cat(answer, ", to the keys of ", credentials_.source_name()));
  }
  if (IsOneOf(reply.status, {408, 429, 499, 500, 502, 503, 504, 520}) ||
      IsOneOf(code,
              {"SlowDown", "InternalError", "ServiceUnavailable", "RequestTimeout", "Throttling",
               "ThrottlingException", "RequestLimitExceeded", "OperationAborted", "IncompleteBody",
               "BadDigest", "XAmzContentSHA256Mismatch"})) {
    return absl::UnavailableError(answer);
  }
  if (IsOneOf(code, {"NoSuchKey", "NoSuchUpload"})) return absl::NotFoundError(answer);
  if (reply.status == 416) return absl::DataLossError(answer);
  if (code == "RequestTimeTooSkewed")
    return absl::FailedPreconditionError(Cat(answer, "; set this machine's clock"));
  if (reply.status == 401 || reply.status == 403)
    return absl::PermissionDeniedError(
        Cat(answer, ", to the keys of ", credentials_.source_name()));
  if (code.empty() || is_redirect)
    return absl::FailedPreconditionError(Cat(answer, "; check the endpoint"));
  return code == "NoSuchBucket" ? absl::FailedPreconditionError(answer)
                                : absl::UnknownError(answer);
}

}  // namespace millrace::objstore
