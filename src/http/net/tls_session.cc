#include "http/net/tls_session.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/text.h"
#include "http/net/tls_context.h"

namespace millrace::http {
namespace {

BIO* NewAppenderTo(std::string& output) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "appender");
    MR_CHECK(made != nullptr);
    BIO_meth_set_write(made, [](BIO* self, const char* bytes, int size) {
      static_cast<std::string*>(BIO_get_data(self))->append(bytes, size);
      return size;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  BIO* appender = BIO_new(method);
  MR_CHECK(appender != nullptr);
  BIO_set_data(appender, &output);
  BIO_set_init(appender, 1);
  return appender;
}

// OpenSSL answers a renegotiation with an alert and keeps reading, so a client could make unsent
// alerts pile up without bound.
void StopReadingAtRenegotiation(const SSL* ssl, int event, int alert) {
  if (event != SSL_CB_WRITE_ALERT || (alert & 0xFF) != SSL_AD_NO_RENEGOTIATION) return;
  SSL_set_shutdown(const_cast<SSL*>(ssl), SSL_get_shutdown(ssl) | SSL_RECEIVED_SHUTDOWN);
}

absl::Status ProtocolError(const SSL* ssl) {
  const int reason = ERR_GET_REASON(ERR_peek_error());
  std::string cause = TakeTlsError();
  if (reason == SSL_R_HTTP_REQUEST) return absl::InvalidArgumentError("the peer speaks plain HTTP");
  if (reason == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
    return absl::UnavailableError("the connection closed");
  }
  if (reason == SSL_R_WRONG_VERSION_NUMBER) cause = "the peer does not speak TLS";
  if (const long verdict = SSL_get_verify_result(ssl); verdict != X509_V_OK) {
    cause =
        Cat("the peer's certificate is refused: ", verdict == X509_V_ERR_APPLICATION_VERIFICATION
                                                       ? "it has none of client_allowed_sans"
                                                       : X509_verify_cert_error_string(verdict));
  }
  return absl::PermissionDeniedError(Cat("TLS: ", cause));
}

}  // namespace

TlsSession::TlsSession(std::shared_ptr<const TlsContext> context, int socket)
    : context_(std::move(context)), ssl_(SSL_new(context_->native())) {
  MR_CHECK(ssl_ != nullptr);
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
  SSL_set_bio(ssl_, BIO_new_socket(socket, BIO_NOCLOSE), NewAppenderTo(output_));
  SSL_set_accept_state(ssl_);
  SSL_set_info_callback(ssl_, StopReadingAtRenegotiation);
}

TlsSession::~TlsSession() { SSL_free(ssl_); }

absl::StatusOr<bool> TlsSession::Handshake() {
  const MutexLock lock(mutex_);
  MR_TRY(end_);
  ERR_clear_error();
  const int result = SSL_do_handshake(ssl_);
  if (result == 1) return true;
  NoteOutcome(result);
  MR_TRY(end_);
  return false;
}

std::vector<std::string> TlsSession::VerifiedClientNames() const {
  const MutexLock lock(mutex_);
  const X509* certificate = SSL_get0_peer_certificate(ssl_);
  if (certificate == nullptr || !context_->clients().verified) return {};
  return SubjectAlternativeNames(certificate);
}

std::string TlsSession::ClientCertificates() const {
  const MutexLock lock(mutex_);
  const X509* own = SSL_get0_peer_certificate(ssl_);
  std::string pem;
  if (own == nullptr) return pem;
  const std::unique_ptr<BIO, decltype(&BIO_vfree)> out(NewAppenderTo(pem), BIO_vfree);
  PEM_write_bio_X509(out.get(), own);
  const STACK_OF(X509)* others = SSL_get_peer_cert_chain(ssl_);
  for (int i = 0; i < sk_X509_num(others); ++i)
    PEM_write_bio_X509(out.get(), sk_X509_value(others, i));
  return pem;
}

absl::StatusOr<size_t> TlsSession::Receive(std::span<char> out) {
  const MutexLock lock(mutex_);
  ERR_clear_error();
  size_t total = 0;
  // After the first read, continues only while OpenSSL has buffered input, to avoid a wasted system
  // call.
  while (end_.ok() && total < out.size() && (total == 0 || SSL_has_pending(ssl_) == 1)) {
    size_t size = 0;
    if (SSL_read_ex(ssl_, out.data() + total, out.size() - total, &size) != 1) {
      NoteOutcome(0);
      break;
    }
    total += size;
  }
  if (total == 0) MR_TRY(end_);
  return total;
}

bool TlsSession::has_buffered_input() const {
  const MutexLock lock(mutex_);
  return !end_.ok() || SSL_has_pending(ssl_) == 1;
}

absl::StatusOr<std::string> TlsSession::Seal(std::span<const std::string_view> texts) {
  constexpr size_t kMaxRecordOverhead = 96;
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;  // Short texts share a record.
  size_t filled = 0;
  size_t left = 0;
  for (const std::string_view text : texts) left += text.size();

  const MutexLock lock(mutex_);
  ERR_clear_error();
  output_.reserve(output_.size() + left + (left / record.size() + 1) * kMaxRecordOverhead);
  for (std::string_view text : texts) {
    while (!text.empty()) {
      const size_t size = text.copy(record.data() + filled, record.size() - filled);
      text.remove_prefix(size);
      filled += size;
      left -= size;
      if (filled < record.size() && left > 0) continue;
      if (SSL_write(ssl_, record.data(), static_cast<int>(std::exchange(filled, 0))) <= 0) {
        return absl::UnavailableError(Cat("TLS: ", TakeTlsError()));
      }
    }
  }
  return std::exchange(output_, {});
}

void TlsSession::QueueCloseNotify() {
  const MutexLock lock(mutex_);
  // OpenSSL forbids SSL_shutdown() after an error.
  if (std::exchange(has_closed_, true) || !(end_.ok() || absl::IsCancelled(end_))) return;
  SSL_shutdown(ssl_);
  ERR_clear_error();
}

void TlsSession::NoteOutcome(int result) {
  const int system_error = errno;
  const bool has_stopped_reading = (SSL_get_shutdown(ssl_) & SSL_RECEIVED_SHUTDOWN) != 0;
  const int error = SSL_get_error(ssl_, result);
  switch (has_stopped_reading && error != SSL_ERROR_SSL ? SSL_ERROR_ZERO_RETURN : error) {
    case SSL_ERROR_WANT_READ:
      break;
    case SSL_ERROR_ZERO_RETURN:
      end_ = absl::CancelledError("the connection closed");
      break;
    case SSL_ERROR_SSL:
      end_ = ProtocolError(ssl_);
      break;
    default:
      end_ = absl::UnavailableError(std::generic_category().message(system_error));
  }
}

}  // namespace millrace::http
