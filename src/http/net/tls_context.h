#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "http/auth/web_config.h"

struct ssl_ctx_st;
struct x509_st;

namespace millrace::http {

// The certificates and settings that TLS sessions start from. Immutable. No error shows a key.
class TlsContext {
 public:
  static absl::StatusOr<std::shared_ptr<const TlsContext>> ForServer(const ServerTlsConfig& config);

  explicit TlsContext(ServerTlsConfig config);
  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;
  ~TlsContext();

  ssl_ctx_st* native() const { return native_; }
  const ClientCertificateRules& clients() const { return config_.clients; }
  const ServerTlsConfig& config() const { return config_; }
  // Judges a client that shook hands under another context, as a handshake here would. `chain` is
  // PEM, the client's own certificate first, or empty. Returns the names of a verified certificate.
  absl::StatusOr<std::vector<std::string>> CheckClient(const std::string& chain) const;
  // When the server's certificate expires, in Unix seconds.
  int64_t expiry() const;

 private:
  ssl_ctx_st* const native_;
  const ServerTlsConfig config_;
};

// The DNS names, email addresses, URIs and IP addresses that a certificate is for.
std::vector<std::string> SubjectAlternativeNames(const x509_st* certificate);

// Why this thread's last call to OpenSSL failed. Clears its errors.
std::string TakeTlsError();

}  // namespace millrace::http
