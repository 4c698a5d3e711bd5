#include "thanos/grpc_tls.h"

#include <cstring>
#include <utility>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/text.h"
#include "http/net/secret_file.h"

namespace millrace::thanos {
namespace {

absl::Status UnusableTlsFile(std::string_view flag, const std::string& path) {
  const auto code = ERR_get_error();
  ERR_clear_error();
  const char* reason =
      ERR_SYSTEM_ERROR(code) ? std::strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
  return absl::InvalidArgumentError(
      Cat(flag, ": cannot use ", Quote(path), ": ", reason != nullptr ? reason : "it is not PEM"));
}

// Names the file that is at fault.
absl::Status CheckGrpcTlsFiles(const GrpcTlsFiles& files) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()),
                                                                  SSL_CTX_free);
  if (context == nullptr) return absl::InternalError("cannot start OpenSSL");
  // An encrypted key is rejected, with no prompt on the terminal.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.certificate.c_str()) != 1)
    return UnusableTlsFile("--grpc.tls-cert-file", files.certificate);
  if (SSL_CTX_use_PrivateKey_file(context.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return UnusableTlsFile("--grpc.tls-key-file", files.key);
  }
  if (!files.client_ca.empty() &&
      SSL_CTX_load_verify_file(context.get(), files.client_ca.c_str()) != 1) {
    return UnusableTlsFile("--grpc.tls-client-ca-file", files.client_ca);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadGrpcTlsFile(std::string_view flag, const std::string& path) {
  absl::StatusOr<std::string> text = http::ReadSecretFile(path);
  MR_TRY(Annotate(text.status(), Cat(flag, ": cannot use ", Quote(path))));
  return text;
}

absl::StatusOr<http::ServerTlsConfig> ReadGrpcTlsFiles(const GrpcTlsFiles& files) {
  if (files.certificate.empty() || files.key.empty())
    return absl::InvalidArgumentError(
        "TLS needs both --grpc.tls-cert-file and --grpc.tls-key-file");
  http::ServerTlsConfig config;
  MR_ASSIGN(config.certificate, ReadGrpcTlsFile("--grpc.tls-cert-file", files.certificate));
  MR_ASSIGN(config.key, ReadGrpcTlsFile("--grpc.tls-key-file", files.key));
  if (files.client_ca.empty()) return config;
  config.clients = {.requested = true, .required = true, .verified = true};
  MR_ASSIGN(config.clients.authorities,
            ReadGrpcTlsFile("--grpc.tls-client-ca-file", files.client_ca));
  return config;
}

// gRPC's clients insist that the handshake names HTTP/2.
int ChooseHttp2(SSL*, const unsigned char** chosen, unsigned char* chosen_size,
                const unsigned char* offered, unsigned size, void*) {
  for (unsigned at = 0; at + 3 <= size; at += 1 + offered[at]) {
    if (std::memcmp(offered + at, "\2h2", 3) != 0) continue;
    *chosen = offered + at + 1;
    *chosen_size = 2;
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

absl::Status GrpcTls::Refresh() {
  const GrpcTlsFiles& files = options_.tls;
  http::ServerTlsConfig config;
  if (options_.web_tls) {
    config = options_.web_tls()->config();
    // The authorities only tell clients which certificate to present.
    config.clients = {.requested = true, .authorities = config.clients.authorities};
  } else if (files.certificate.empty() && files.key.empty() && files.client_ca.empty()) {
    return absl::OkStatus();
  } else {
    MR_ASSIGN(config, ReadGrpcTlsFiles(files));
  }
  if (context_ != nullptr && context_->config() == config) return absl::OkStatus();
  if (!options_.web_tls) MR_TRY(CheckGrpcTlsFiles(files));
  auto made = http::TlsContext::ForServer(config);
  MR_TRY(Annotate(made.status(), "gRPC's TLS"));
  SSL_CTX_set_alpn_select_cb((*made)->native(), ChooseHttp2, nullptr);
  context_ = *std::move(made);
  return absl::OkStatus();
}

}  // namespace millrace::thanos
