#pragma once

// One request and its reply, on libcurl. libcurl pushes a body to a callback, while our readers
// pull. So a transfer runs on a multi handle of its own, and advances only while its reader waits
// for bytes. No thread is needed, and a slow reader slows the server down.

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include <curl/curl.h>

#include "base/mutex.h"
#include "http/client/client.h"
#include "http/net/url.h"

namespace millrace::http {

// Idle multi handles, each of which keeps its connections open. Thread-safe.
class ConnectionPool {
 public:
  using Handle = std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)>;
  using Time = std::chrono::steady_clock::time_point;

  Handle Take();
  // Also closes the handles that have long been idle. Each holds three descriptors, and only a
  // burst of requests reaches those at the bottom.
  void Return(Handle handle, Time now = std::chrono::steady_clock::now());
  size_t idle_count() const;

 private:
  struct Idle {
    Handle handle;
    Time since;
  };

  mutable Mutex mutex_;
  std::vector<Idle> idle_ ABSL_GUARDED_BY(mutex_);
};

class ClientTransfer final : public ClientReply {
 public:
  ClientTransfer(ConnectionPool& pool, HttpUrl url, int64_t timeout_ms, std::string timeout_flag);
  ClientTransfer(const ClientTransfer&) = delete;
  ClientTransfer& operator=(const ClientTransfer&) = delete;
  ~ClientTransfer() override;

  // Sends the request, and returns once the reply's headers have arrived. Call it once.
  absl::Status Start(const ClientRequest& request, const ClientIdentity& identity);
  std::string Header(const char* name) const override;
  absl::StatusOr<size_t> Read(std::span<char> out) override;

 private:
  template <typename Value>
  void Set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(easy_, option, value); code != CURLE_OK)
      end_ = absl::InvalidArgumentError(curl_easy_strerror(code));
  }
  void AddHeader(const std::string& line);
  void SetDestination(const std::string& server_name);
  void SetTls(const ClientIdentity& identity);
  void SetBody(const ClientRequest& request);

  // Runs until `is_ready`, or until the transfer has ended.
  void RunUntil(absl::FunctionRef<bool()> is_ready);
  absl::Status Explain(CURLcode code) const;

  static size_t OnUpload(char* out, size_t unit, size_t size, ClientTransfer* self);
  static size_t OnHeader(char* line, size_t unit, size_t size, ClientTransfer* self);
  static size_t OnBody(char* bytes, size_t unit, size_t size, ClientTransfer* self);

  ConnectionPool& pool_;
  ConnectionPool::Handle multi_;
  CURL* const easy_;
  const HttpUrl url_;
  const int64_t timeout_ms_;
  const std::string timeout_flag_;
  std::function<absl::Status()> check_;
  curl_slist* headers_ = nullptr;
  curl_slist* connect_to_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_text_ = {};
  ByteSource* upload_ = nullptr;
  std::string received_;
  size_t given_ = 0;  // How much of `received_` Read() has returned.
  bool is_paused_ = false;
  std::optional<absl::Status> end_;  // Set once the transfer has ended.
};

}  // namespace millrace::http
