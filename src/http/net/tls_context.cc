#include "http/net/tls_context.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/text.h"

namespace millrace::http {
namespace {

template <typename T>
using OpenSslPointer = std::unique_ptr<T, void (*)(T*)>;

absl::Status SetupError(std::string_view what) {
  return absl::InvalidArgumentError(Cat(what, ": ", TakeTlsError()));
}

OpenSslPointer<BIO> ReaderOf(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree};
}

// Without it, OpenSSL would ask on the terminal.
int NoPassphrase(char*, int, int, void*) { return -1; }

absl::StatusOr<std::vector<OpenSslPointer<X509>>> ParseCertificates(const std::string& pem,
                                                                    std::string_view what) {
  const OpenSslPointer<BIO> reader = ReaderOf(pem);
  std::vector<OpenSslPointer<X509>> all;
  ERR_clear_error();
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    all.emplace_back(next, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return SetupError(Cat(what, " is damaged"));
  }
  ERR_clear_error();
  if (all.empty()) return absl::InvalidArgumentError(Cat(what, " has no certificate in PEM form"));
  return all;
}

absl::Status UseIdentity(SSL_CTX* context, const std::string& certificate, const std::string& key) {
  MR_ASSIGN(const auto chain, ParseCertificates(certificate, "the certificate file"));
  const OpenSslPointer<EVP_PKEY> parsed_key(
      PEM_read_bio_PrivateKey(ReaderOf(key).get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free);
  if (parsed_key == nullptr) {
    return absl::InvalidArgumentError("the key is not a private key in PEM form, or is encrypted");
  }
  if (X509_check_private_key(chain.front().get(), parsed_key.get()) != 1) {
    return absl::InvalidArgumentError("the key does not belong to the certificate");
  }
  bool ok = SSL_CTX_use_certificate(context, chain.front().get()) == 1 &&
            SSL_CTX_use_PrivateKey(context, parsed_key.get()) == 1;
  for (size_t i = 1; ok && i < chain.size(); ++i) {
    ok = SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
  }
  return ok ? absl::OkStatus() : SetupError("cannot use the certificate");
}

// As in Go, each certificate is a trust anchor, even if it is not a root.
absl::Status TrustAuthorities(SSL_CTX* context, const std::string& pem) {
  MR_ASSIGN(const auto authorities, ParseCertificates(pem, "the CA file"));
  X509_STORE* store = SSL_CTX_get_cert_store(context);
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  for (const auto& authority : authorities) {
    if (X509_STORE_add_cert(store, authority.get()) != 1 ||
        SSL_CTX_add_client_CA(context, authority.get()) != 1) {
      return SetupError("cannot use the CA file");
    }
  }
  return absl::OkStatus();
}

// Returns an empty string for a kind of name that client_allowed_sans cannot list.
std::string TextOfSan(const GENERAL_NAME& name) {
  if (name.type != GEN_DNS && name.type != GEN_EMAIL && name.type != GEN_URI &&
      name.type != GEN_IPADD) {
    return "";
  }
  const auto* value = static_cast<const ASN1_STRING*>(GENERAL_NAME_get0_value(&name, nullptr));
  std::string bytes(reinterpret_cast<const char*>(ASN1_STRING_get0_data(value)),
                    ASN1_STRING_length(value));
  if (name.type != GEN_IPADD) return bytes;
  if (bytes.size() != 4 && bytes.size() != 16) return "";
  std::array<char, INET6_ADDRSTRLEN> text = {};
  inet_ntop(bytes.size() == 4 ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  return text.data();
}

bool HasAllowedSan(const X509* certificate, const std::vector<std::string>& allowed) {
  const std::vector<std::string> names = SubjectAlternativeNames(certificate);
  return std::ranges::find_first_of(names, allowed) != names.end();
}

int VerifyUnder(const ClientCertificateRules& rules, X509_STORE_CTX* check) {
  if (rules.verified && X509_verify_cert(check) != 1) return 0;
  if (rules.allowed_sans.empty()) return 1;
  if (HasAllowedSan(X509_STORE_CTX_get0_cert(check), rules.allowed_sans)) return 1;
  X509_STORE_CTX_set_error(check, X509_V_ERR_APPLICATION_VERIFICATION);
  return 0;
}

int VerifyClient(X509_STORE_CTX* check, void* context) {
  return VerifyUnder(static_cast<const TlsContext*>(context)->clients(), check);
}

// As in Go, the list does not restrict TLS 1.3, although it may name TLS 1.3 suites.
absl::Status UseCipherSuites(SSL_CTX* context, const std::vector<std::string>& suites) {
  if (suites.empty()) return absl::OkStatus();
  std::vector<std::string> older;
  for (const std::string& suite : suites) {
    const std::string name = OPENSSL_cipher_name(suite.c_str());
    const bool is_of_1_3 = suite.starts_with("TLS_AES_") || suite.starts_with("TLS_CHACHA20_");
    const bool is_sound =
        (suite.starts_with("TLS_ECDHE_") || suite.starts_with("TLS_RSA_")) &&
        (absl::StrContains(suite, "_WITH_AES_") || absl::StrContains(suite, "_WITH_CHACHA20_"));
    if (name == "(NONE)" || !(is_of_1_3 || is_sound)) {
      return absl::InvalidArgumentError(Cat("unknown or weak cipher suite ", Quote(suite)));
    }
    if (!is_of_1_3) older.push_back(name);
  }
  const bool ok = older.empty()
                      ? SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1
                      : SSL_CTX_set_cipher_list(context, absl::StrJoin(older, ":").c_str()) == 1;
  return ok ? absl::OkStatus() : SetupError("cipher_suites");
}

}  // namespace

TlsContext::TlsContext(ServerTlsConfig config)
    : native_(SSL_CTX_new(TLS_method())), config_(std::move(config)) {
  MR_CHECK(native_ != nullptr);
  SSL_CTX_set_min_proto_version(native_, TLS1_2_VERSION);
  SSL_CTX_set_options(native_, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(native_, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  // Reads several records with one system call, instead of two calls for each record.
  SSL_CTX_set_read_ahead(native_, 1);
  SSL_CTX_set_default_read_buffer_len(native_, 64 << 10);
}

TlsContext::~TlsContext() { SSL_CTX_free(native_); }

absl::StatusOr<std::shared_ptr<const TlsContext>> TlsContext::ForServer(
    const ServerTlsConfig& config) {
  auto context = std::make_shared<TlsContext>(config);
  SSL_CTX* native = context->native();
  MR_TRY(UseIdentity(native, config.certificate, config.key));
  SSL_CTX_set_min_proto_version(native, static_cast<int>(config.min_version));
  SSL_CTX_set_max_proto_version(native, static_cast<int>(config.max_version));
  SSL_CTX_set_ciphersuites(
      native, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  SSL_CTX_set_cipher_list(native, "ECDHE+AESGCM:ECDHE+CHACHA20");
  MR_TRY(UseCipherSuites(native, config.cipher_suites));
  const std::string curves = absl::StrJoin(config.curves, ":");
  if (!curves.empty() && SSL_CTX_set1_groups_list(native, curves.c_str()) != 1) {
    return SetupError("curve_preferences");
  }
  if (config.prefer_server_ciphers) {
    SSL_CTX_set_options(native, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
  }
  // HTTP frames each request, so truncation is detected even without TLS's close_notify.
  SSL_CTX_set_options(native, SSL_OP_IGNORE_UNEXPECTED_EOF);
  // No session resumption: clients keep their connections open, and each new connection must
  // present its certificate.
  SSL_CTX_set_options(native, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(native, 0);
  SSL_CTX_set_session_cache_mode(native, SSL_SESS_CACHE_OFF);

  const ClientCertificateRules& clients = config.clients;
  if (!clients.requested) return context;
  if (!clients.authorities.empty()) MR_TRY(TrustAuthorities(native, clients.authorities));
  SSL_CTX_set_verify(
      native, SSL_VERIFY_PEER | (clients.required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0), nullptr);
  SSL_CTX_set_cert_verify_callback(native, VerifyClient, context.get());
  return context;
}

absl::StatusOr<std::vector<std::string>> TlsContext::CheckClient(const std::string& chain) const {
  if (!clients().requested || (chain.empty() && !clients().required))
    return std::vector<std::string>();
  if (chain.empty()) return absl::UnauthenticatedError("this server needs a client certificate");
  MR_ASSIGN(const auto certificates, ParseCertificates(chain, "the client's certificate"));
  const OpenSslPointer<STACK_OF(X509)> sent(sk_X509_new_null(),
                                            [](STACK_OF(X509) * list) { sk_X509_free(list); });
  for (const auto& certificate : certificates) sk_X509_push(sent.get(), certificate.get());
  X509* const own = certificates.front().get();
  const OpenSslPointer<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  if (check == nullptr ||
      X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(native_), own, sent.get()) != 1 ||
      X509_STORE_CTX_set_default(check.get(), "ssl_client") != 1) {
    return SetupError("cannot check the client's certificate");
  }
  X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check.get()),
                                   SSL_CTX_get_security_level(native_));
  if (VerifyUnder(clients(), check.get()) == 1)
    return clients().verified ? SubjectAlternativeNames(own) : std::vector<std::string>();
  const int verdict = X509_STORE_CTX_get_error(check.get());
  ERR_clear_error();
  return absl::UnauthenticatedError(
      Cat("the client's certificate is refused: ", verdict == X509_V_ERR_APPLICATION_VERIFICATION
                                                       ? "it has none of client_allowed_sans"
                                                       : X509_verify_cert_error_string(verdict)));
}

int64_t TlsContext::expiry() const {
  std::tm time = {};
  ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(native_)), &time);
  return timegm(&time);
}

std::vector<std::string> SubjectAlternativeNames(const X509* certificate) {
  const OpenSslPointer<GENERAL_NAMES> names(
      static_cast<GENERAL_NAMES*>(
          X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  std::vector<std::string> texts;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    std::string text = TextOfSan(*sk_GENERAL_NAME_value(names.get(), i));
    if (!text.empty()) texts.push_back(std::move(text));
  }
  return texts;
}

std::string TakeTlsError() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "an unknown error";
}

}  // namespace millrace::http
