#include "objstore/s3/roles.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <simdjson.h>

#include "base/text_scan.h"
#include "base/time_text.h"
#include "http/client/client.h"
#include "objstore/s3/aws_variables.h"
#include "objstore/s3/xml.h"

namespace millrace::objstore {
namespace {

// A service that hands out keys. Its replies hold secrets, so no error quotes one.
class KeyService {
 public:
  static absl::StatusOr<KeyService> At(std::string_view address, const char* setting,
                                       const Variables& variables) {
    constexpr int64_t kTimeoutMs = 10'000;
    const absl::StatusOr<http::HttpUrl> url = http::HttpUrl::Parse(address);
    MR_TRY(Annotate(url.status(), setting));
    // The second name is where EKS Pod Identity listens on IPv6, and the third the metadata
    // service.
    if (!url->is_https && !url->IsLocal() && url->host != "fd00:ec2::23" &&
        url->host != "fd00:ec2::254") {
      return absl::InvalidArgumentError(Cat(setting, ": keys may not cross a network without TLS"));
    }
    MR_ASSIGN(const http::ClientAccess access, WithCaBundle({}, url->origin(), variables));
    MR_ASSIGN(http::HttpClient client, http::HttpClient::Create({.url = url->origin(),
                                                                 .timeout_ms = kTimeoutMs,
                                                                 .url_flag = setting,
                                                                 .access = access,
                                                                 .timeout_flag = setting}));
    return KeyService(*url, std::move(client));
  }

  const std::string& authority() const { return url_.authority; }

  // An empty target means that of the address.
  absl::StatusOr<std::string> Ask(http::ClientRequest request, const CallContext& context) const {
    for (const http::HeaderView& header : request.headers) {
      if (std::ranges::any_of(header.value, absl::ascii_iscntrl))
        return absl::PermissionDeniedError("the token is not one line of text");
    }
    if (request.target.empty()) request.target = url_.ToString().substr(url_.origin().size());
    request.follows_redirects = false;
    request.check = [&] { return context.Check(); };
    MR_ASSIGN(const auto reply, client_.Send(request));
    MR_ASSIGN(std::string body, reply->ReadBody());
    if (reply->status == 200) return body;
    const std::string code = XmlElement::Parse(body).value_or(XmlElement())["Error"]["Code"].text;
    const bool may_pass = reply->status >= 500 || reply->status == 429 || code == "Throttling" ||
                          code == "IDPCommunicationError";
    return absl::Status(
        may_pass ? absl::StatusCode::kUnavailable : absl::StatusCode::kPermissionDenied,
        Cat("it answered ", reply->status, code.empty() ? "" : Cat(" ", Quote(code))));
  }

 private:
  KeyService(http::HttpUrl url, http::HttpClient client)
      : url_(std::move(url)), client_(std::move(client)) {}

  http::HttpUrl url_;
  http::HttpClient client_;
};

absl::StatusOr<ExpiringKeys> WithExpiry(AccessKeys keys, std::string_view expiry) {
  const std::optional<int64_t> expiry_ms = ParseTimeAs("%Y-%m-%dT%H:%M:%E*S%Ez", expiry);
  if (!expiry_ms) return absl::PermissionDeniedError("its reply holds no keys with an expiry");
  return ExpiringKeys{std::move(keys), *expiry_ms};
}

absl::StatusOr<ExpiringKeys> KeysFromJson(const std::string& json) {
  simdjson::dom::parser parser;
  const simdjson::simdjson_result<simdjson::dom::element> root = parser.parse(json);
  const auto field = [&](const char* name) {
    std::string_view text;
    return std::string(root[name].get(text) == simdjson::SUCCESS ? text : "");
  };
  return WithExpiry({field("AccessKeyId"), field("SecretAccessKey"), field("Token")},
                    field("Expiration"));
}

// Tokens are rotated, so their files are read for each request.
absl::StatusOr<std::string> ReadToken(const std::string& path, const char* variable) {
  const absl::StatusOr<std::string> token = http::ReadPasswordFile(path);
  MR_TRY(Annotate(token.status(), variable));
  return std::string(http::TrimSecret(*token));
}

}  // namespace

RoleSource WebIdentitySource(const S3Config& config, const Variables& variables) {
  const std::string token_file = variables("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (token_file.empty()) return std::nullopt;
  const std::string role = FirstVariable(variables, {"AWS_ROLE_ARN"});
  if (role.empty())
    return absl::InvalidArgumentError("AWS_WEB_IDENTITY_TOKEN_FILE is set without AWS_ROLE_ARN");
  std::string session = FirstVariable(variables, {"AWS_ROLE_SESSION_NAME"});
  if (session.empty()) session = "millrace";
  std::string address = config.sts_endpoint;
  if (address.empty())
    address = FirstVariable(variables, {"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"});
  if (address.empty()) {
    const std::string region = RegionVariable(variables);
    address = AmazonEndpoint("sts", region.empty() ? config.region : region);
  }
  MR_ASSIGN(const KeyService sts, KeyService::At(address, "the STS endpoint", variables));
  const auto fetch = [=](const CallContext& context) -> absl::StatusOr<ExpiringKeys> {
    MR_ASSIGN(const std::string token, ReadToken(token_file, "AWS_WEB_IDENTITY_TOKEN_FILE"));
    const std::string form = EncodeQuery({{"Action", "AssumeRoleWithWebIdentity"},
                                          {"Version", "2011-06-15"},
                                          {"RoleArn", role},
                                          {"RoleSessionName", session},
                                          {"WebIdentityToken", token}});
    MR_ASSIGN(const std::string body,
              sts.Ask({.method = "POST",
                       .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                       .body = form},
                      context));
    MR_ASSIGN(const XmlElement reply, XmlElement::Parse(body));
    const XmlElement& keys = reply["AssumeRoleWithWebIdentityResult"]["Credentials"];
    return WithExpiry(
        {keys["AccessKeyId"].text, keys["SecretAccessKey"].text, keys["SessionToken"].text},
        keys["Expiration"].text);
  };
  return CredentialSource{Cat("the web identity at ", sts.authority()), fetch};
}

RoleSource ContainerRoleSource(const S3Config&, const Variables& variables) {
  const std::string relative = FirstVariable(variables, {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"});
  const char* const setting = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
  const std::string address = relative.starts_with('/') ? Cat("http://169.254.170.2", relative)
                                                        : FirstVariable(variables, {setting});
  if (address.empty()) return std::nullopt;
  MR_ASSIGN(const KeyService agent, KeyService::At(address, setting, variables));
  const char* const file_variable = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";
  const auto fetch = [=, token_file = variables(file_variable),
                      fixed = FirstVariable(variables, {"AWS_CONTAINER_AUTHORIZATION_TOKEN"})](
                         const CallContext& context) -> absl::StatusOr<ExpiringKeys> {
    std::string token = fixed;
    if (!token_file.empty()) {
      MR_ASSIGN(token, ReadToken(token_file, file_variable));
    }
    http::ClientRequest request;
    if (!token.empty()) request.headers = {{"Authorization", token}};
    MR_ASSIGN(const std::string body, agent.Ask(request, context));
    return KeysFromJson(body);
  };
  return CredentialSource{Cat("the container's role at ", agent.authority()), fetch};
}

RoleSource InstanceRoleSource(const S3Config& config, const Variables& variables) {
  const char* const setting = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
  std::string address = FirstVariable(variables, {setting});
  if (address.empty() && config.asks_instance_role) address = "http://169.254.169.254";
  if (address.empty() || EqualsIgnoreCase(variables("AWS_EC2_METADATA_DISABLED"), "true"))
    return std::nullopt;
  MR_ASSIGN(const KeyService metadata, KeyService::At(address, setting, variables));
  const auto fetch = [=](const CallContext& context) -> absl::StatusOr<ExpiringKeys> {
    MR_ASSIGN(const std::string token,
              metadata.Ask({.method = "PUT",
                            .target = "/latest/api/token",
                            .headers = {{"X-aws-ec2-metadata-token-ttl-seconds", "60"}}},
                           context));
    http::ClientRequest request = {
        .target = "/latest/meta-data/iam/security-credentials/",
        .headers = {{"X-aws-ec2-metadata-token", http::TrimSecret(token)}}};
    MR_ASSIGN(const std::string role, metadata.Ask(request, context));
    request.target += UriEncode(http::TrimSecret(role), "+=,@");
    MR_ASSIGN(const std::string body, metadata.Ask(request, context));
    return KeysFromJson(body);
  };
  return CredentialSource{Cat("the instance's role at ", metadata.authority()), fetch};
}

}  // namespace millrace::objstore
