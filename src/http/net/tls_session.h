#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"

struct ssl_st;

namespace millrace::http {

class TlsContext;

// The server's side of TLS on one socket. It reads from the socket without blocking, but never
// writes to it: Seal() returns the bytes for the caller to send, so a record is never half written
// inside OpenSSL. One thread may call Receive() while another calls Seal().
class TlsSession {
 public:
  TlsSession(std::shared_ptr<const TlsContext> context, int socket);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  const TlsContext& context() const { return *context_; }

  // Returns false if it needs more input. Whatever it returns, Seal() may then have bytes to send.
  // InvalidArgument means that the peer speaks plain HTTP, and PermissionDenied that TLS failed.
  absl::StatusOr<bool> Handshake();
  // The subject alternative names of the client's certificate, if the handshake has verified one.
  std::vector<std::string> VerifiedClientNames() const;
  // The chain that the client presented as PEM, its own certificate first. Empty if it has none.
  std::string ClientCertificates() const;

  // As Channel::Receive().
  absl::StatusOr<size_t> Receive(std::span<char> out);
  // Whether Receive() may return data or an error even though the socket is not readable.
  bool has_buffered_input() const;

  // Returns the next bytes for the socket: TLS's own pending records, and then `texts`, encrypted.
  absl::StatusOr<std::string> Seal(std::span<const std::string_view> texts);
  // Makes the next Seal() include close_notify. Only the first call has an effect.
  void QueueCloseNotify();

 private:
  // Call it after an OpenSSL call fails. Sets `end_`, unless OpenSSL only needs more input.
  void NoteOutcome(int result) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<const TlsContext> context_;
  mutable Mutex mutex_;
  ssl_st* const ssl_ ABSL_PT_GUARDED_BY(mutex_);
  std::string output_ ABSL_GUARDED_BY(mutex_);
  absl::Status end_ ABSL_GUARDED_BY(mutex_);  // Why there will be no more input.
  bool has_closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace millrace::http
