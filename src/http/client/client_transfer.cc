#include "http/client/client_transfer.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <system_error>

#include <absl/strings/match.h>

#include "base/text.h"

namespace millrace::http {

ConnectionPool::Handle ConnectionPool::Take() {
  static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  MR_CHECK(initialized == CURLE_OK);
  const MutexLock lock(mutex_);
  if (idle_.empty()) return {curl_multi_init(), curl_multi_cleanup};
  Handle handle = std::move(idle_.back().handle);
  idle_.pop_back();
  return handle;
}

void ConnectionPool::Return(Handle handle, Time now) {
  constexpr size_t kMaxIdle = 32;
  constexpr std::chrono::seconds kLongestIdle(60);
  std::vector<Handle> expired;  // Closed without the lock, since TLS says goodbye.
  const MutexLock lock(mutex_);
  for (Idle& idle : idle_) {
    if (now - idle.since > kLongestIdle) expired.push_back(std::move(idle.handle));
  }
  std::erase_if(idle_, [](const Idle& idle) { return idle.handle == nullptr; });
  if (idle_.size() < kMaxIdle) idle_.push_back({std::move(handle), now});
}

size_t ConnectionPool::idle_count() const {
  const MutexLock lock(mutex_);
  return idle_.size();
}

ClientTransfer::ClientTransfer(ConnectionPool& pool, HttpUrl url, int64_t timeout_ms,
                               std::string timeout_flag)
    : pool_(pool),
      multi_(pool.Take()),
      easy_(curl_easy_init()),
      url_(std::move(url)),
      timeout_ms_(timeout_ms),
      timeout_flag_(std::move(timeout_flag)) {
  MR_CHECK(multi_ != nullptr && easy_ != nullptr);
}

ClientTransfer::~ClientTransfer() {
  curl_multi_remove_handle(multi_.get(), easy_);  // Closes a connection that is in mid-reply.
  curl_easy_cleanup(easy_);
  curl_slist_free_all(headers_);
  curl_slist_free_all(connect_to_);
  pool_.Return(std::move(multi_));
}

absl::Status ClientTransfer::Start(const ClientRequest& request, const ClientIdentity& identity) {
  constexpr long kBufferBytes = 256 << 10;
  check_ = request.check;
  Set(CURLOPT_NOSIGNAL, 1L);
  Set(CURLOPT_ERRORBUFFER, error_text_.data());
  Set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  Set(CURLOPT_USERAGENT, "millrace");
  Set(CURLOPT_CONNECTTIMEOUT_MS, long{INT_MAX});  // RunUntil() applies the timeout.
  Set(CURLOPT_BUFFERSIZE, kBufferBytes);
  Set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferBytes);
  Set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  Set(CURLOPT_HEADERFUNCTION, OnHeader);
  Set(CURLOPT_WRITEFUNCTION, OnBody);
  Set(CURLOPT_READFUNCTION, OnUpload);
  for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA})
    Set(data, this);
  SetDestination(url_.is_https ? identity.server_name : "");
  if (!request.uses_proxy_variables) Set(CURLOPT_PROXY, "");
  SetTls(identity);
  SetBody(request);
  if (!identity.authorization.empty()) AddHeader(Cat("Authorization: ", identity.authorization));
  for (const HeaderView& header : request.headers) AddHeader(Cat(header.name, ": ", header.value));
  // A name without a value turns off libcurl's default.
  for (const char* line : {"Content-Type:", "Expect:"}) AddHeader(line);
  Set(CURLOPT_HTTPHEADER, headers_);

  MR_CHECK(curl_multi_add_handle(multi_.get(), easy_) == CURLM_OK);
  RunUntil([this] { return status != 0; });
  if (status == 0) return end_->ok() ? Explain(CURLE_GOT_NOTHING) : *end_;
  content_type = Header("Content-Type");
  return absl::OkStatus();
}

std::string ClientTransfer::Header(const char* name) const {
  curl_header* header = nullptr;
  return curl_easy_header(easy_, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                  : "";
}

absl::StatusOr<size_t> ClientTransfer::Read(std::span<char> out) {
  if (given_ == received_.size()) {
    received_.clear();
    given_ = 0;
    if (std::exchange(is_paused_, false)) {
      const CURLcode code = curl_easy_pause(easy_, CURLPAUSE_CONT);  // It may call OnBody().
      if (code != CURLE_OK && !end_) end_ = Explain(code);
    }
    if (received_.empty()) RunUntil([this] { return !received_.empty(); });
    if (received_.empty()) MR_TRY(*end_);
  }
  const size_t size = received_.copy(out.data(), out.size(), given_);
  given_ += size;
  return size;
}

void ClientTransfer::AddHeader(const std::string& line) {
  headers_ = curl_slist_append(headers_, line.c_str());
  MR_CHECK(headers_ != nullptr);
}

void ClientTransfer::SetDestination(const std::string& server_name) {
  HttpUrl named = url_;
  if (!server_name.empty()) {
    // libcurl checks the certificate against the URL's host. So the server name goes into the URL,
    // and the real host into CONNECT_TO and the Host header.
    const auto with_port = [this](const std::string& host) {
      return Cat(absl::StrContains(host, ':') ? Cat("[", host, "]") : host, ":", url_.port);
    };
    named.authority = with_port(server_name);
    connect_to_ = curl_slist_append(nullptr, Cat("::", with_port(url_.host)).c_str());
    Set(CURLOPT_CONNECT_TO, connect_to_);
    AddHeader(Cat("Host: ", url_.authority));
  }
  Set(CURLOPT_URL, named.ToString().c_str());
  if (url_.IsLocal()) {
    Set(CURLOPT_PROXY, "");
  } else if (!url_.is_https && secure_getenv("http_proxy") == nullptr) {
    // Prometheus reads this spelling too. libcurl reads all the others itself.
    Set(CURLOPT_PROXY, secure_getenv("HTTP_PROXY"));
  }
}

void ClientTransfer::SetTls(const ClientIdentity& identity) {
  const auto set_pem = [this](CURLoption option, std::string pem) {
    curl_blob blob = {pem.data(), pem.size(), CURL_BLOB_COPY};
    if (!pem.empty()) Set(option, &blob);
  };
  Set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  Set(CURLOPT_SSL_VERIFYPEER, identity.verifies_server ? 1L : 0L);
  Set(CURLOPT_SSL_VERIFYHOST, identity.verifies_server ? 2L : 0L);
  Set(CURLOPT_KEYPASSWD, "");  // Never ask on the terminal.
  set_pem(CURLOPT_SSLCERT_BLOB, identity.certificate);
  set_pem(CURLOPT_SSLKEY_BLOB, identity.key);
  set_pem(CURLOPT_CAINFO_BLOB, identity.authorities);
  for (const auto& [option, variable] :
       {std::pair(CURLOPT_CAINFO, "SSL_CERT_FILE"), std::pair(CURLOPT_CAPATH, "SSL_CERT_DIR")}) {
    // A CA file replaces the system's CAs. libcurl would add it to them.
    const char* path = identity.authorities.empty() ? secure_getenv(variable) : nullptr;
    if (path != nullptr || !identity.authorities.empty()) Set(option, path);
  }
}

void ClientTransfer::SetBody(const ClientRequest& request) {
  if (request.streamed_body != nullptr) {
    upload_ = request.streamed_body;
    Set(CURLOPT_POST, 1L);
    // libcurl repeats a request if a pooled connection proves dead, and a stream cannot rewind.
    Set(CURLOPT_FRESH_CONNECT, 1L);
    Set(CURLOPT_FORBID_REUSE, 1L);
  } else if (request.method == "HEAD") {
    Set(CURLOPT_NOBODY, 1L);
  } else if (request.method != "GET") {
    Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    Set(CURLOPT_COPYPOSTFIELDS, request.body.empty() ? "" : request.body.data());
  }
  Set(CURLOPT_CUSTOMREQUEST, std::string(request.method).c_str());
}

void ClientTransfer::RunUntil(absl::FunctionRef<bool()> is_ready) {
  // Only waiting counts, so a slow upload source or reader does not use up the timeout.
  std::chrono::duration<double, std::milli> silence{0};
  while (!end_) {
    if (absl::Status checked = check_ ? check_() : absl::OkStatus(); !checked.ok()) {
      end_ = std::move(checked);
      return;
    }
    int count = 0;
    MR_CHECK(curl_multi_perform(multi_.get(), &count) == CURLM_OK);
    if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count); done != nullptr && !end_)
      end_ = Explain(done->data.result);
    if (end_ || is_ready()) return;
    const auto start = std::chrono::steady_clock::now();
    const auto wait_ms = static_cast<int>(std::min(timeout_ms_, int64_t{check_ ? 20 : 1000}));
    MR_CHECK(curl_multi_poll(multi_.get(), nullptr, 0, wait_ms, &count) == CURLM_OK);
    silence += std::chrono::steady_clock::now() - start;
    if (count > 0) silence = {};
    if (silence.count() >= static_cast<double>(timeout_ms_)) {
      Cat("the server was silent for ", FormatDuration(timeout_ms_), " (", timeout_flag_, ")")
          .copy(error_text_.data(), error_text_.size() - 1);
      end_ = Explain(CURLE_OPERATION_TIMEDOUT);
    }
  }
}

absl::Status ClientTransfer::Explain(CURLcode code) const {
  if (code == CURLE_OK) return absl::OkStatus();
  std::string cause = error_text_.data();
  // libcurl's text for a bad proxy URL would show its password.
  if (cause.empty() || absl::StrContains(cause, '@')) cause = curl_easy_strerror(code);
  long error = 0;
  long sent_bytes = 0;
  curl_easy_getinfo(easy_, CURLINFO_OS_ERRNO, &error);
  curl_easy_getinfo(easy_, CURLINFO_REQUEST_SIZE, &sent_bytes);
  if (code == CURLE_COULDNT_CONNECT && error != 0)
    cause += Cat(" (", std::generic_category().message(static_cast<int>(error)), ")");
  const bool is_tls_error =
      code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
      code == CURLE_SSL_CACERT_BADFILE ||
      (absl::StrContains(cause, "SSL routines") && !absl::StrContains(cause, "unexpected eof"));
  if (absl::StrContains(cause, "wrong version number")) cause = "the peer does not speak TLS";

  const std::string message = status != 0
                                  ? Cat("the reply of ", url_.authority, " broke off: ", cause)
                                  : Cat(sent_bytes > 0 ? "no reply from " : "cannot connect to ",
                                        url_.authority, ": ", cause);
  if (is_tls_error) return absl::PermissionDeniedError(message);
  const bool is_not_http = code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY;
  if (!is_not_http) return absl::UnavailableError(message);
  return absl::InvalidArgumentError(
      Cat("the reply of ", url_.authority, " is not HTTP/1: ", cause));
}

size_t ClientTransfer::OnUpload(char* out, size_t /*unit*/, size_t size, ClientTransfer* self) {
  if (self->status != 0) return 0;  // An early reply ends the upload.
  const absl::StatusOr<size_t> filled = self->upload_->Read({out, size});
  if (!filled.ok()) self->end_ = filled.status();
  return filled.value_or(CURL_READFUNC_ABORT);
}

size_t ClientTransfer::OnHeader(char* line, size_t /*unit*/, size_t size, ClientTransfer* self) {
  long code = 0;
  curl_easy_getinfo(self->easy_, CURLINFO_RESPONSE_CODE, &code);
  const bool ends_head = line[0] == '\r' || line[0] == '\n';
  if (ends_head && code >= 200) self->status = static_cast<int>(code);
  return size;
}

size_t ClientTransfer::OnBody(char* bytes, size_t /*unit*/, size_t size, ClientTransfer* self) {
  // While a fast server keeps the socket full, one step of libcurl reads tens of megabytes.
  constexpr size_t kMaxReceivedBytes = 1 << 20;
  if (self->received_.size() >= kMaxReceivedBytes) {
    self->is_paused_ = true;
    return CURL_WRITEFUNC_PAUSE;
  }
  self->received_.append(bytes, size);
  return size;
}

}  // namespace millrace::http
