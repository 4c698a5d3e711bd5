#include "thanos/grpc_listener.h"

#include <netdb.h>

#include <array>
#include <cstring>
#include <memory>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/text.h"
#include "base/text_scan.h"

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

}  // namespace

absl::StatusOr<GrpcEndpoint> ResolveGrpcAddress(std::string_view address) {
  const std::optional<ListenAddressView> parsed = ParseListenAddress(address);
  if (!parsed) return absl::InvalidArgumentError("an address is host:port, as in 127.0.0.1:10901");
  const auto [host, port] = *parsed;
  if (!host) return GrpcEndpoint{"[::]", port};

  addrinfo* found = nullptr;
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  if (const int error = getaddrinfo(std::string(*host).c_str(), nullptr, &hints, &found))
    return absl::InvalidArgumentError(gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;

  std::array<char, NI_MAXHOST> text = {};
  if (const int error = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, text.data(), text.size(),
                                    nullptr, 0, NI_NUMERICHOST)) {
    return absl::InvalidArgumentError(gai_strerror(error));
  }
  const std::string numeric = text.data();
  return GrpcEndpoint{.host = chosen->ai_family == AF_INET ? numeric : Cat("[", numeric, "]"),
                      .port = port,
                      .is_loopback = numeric.starts_with("127.") || numeric == "::1"};
}

absl::Status CheckGrpcTlsFiles(const GrpcTlsFiles& files) {
  if (files.certificate.empty() && files.key.empty() && files.client_ca.empty())
    return absl::OkStatus();
  if (files.certificate.empty() || files.key.empty())
    return absl::InvalidArgumentError(
        "TLS needs both --grpc.tls-cert-file and --grpc.tls-key-file");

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

}  // namespace millrace::thanos
