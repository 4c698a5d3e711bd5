#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "io/testing/temp_dir.h"
#include "objstore/bucket_config.h"

namespace millrace::objstore {

// An environment that has only these variables.
inline Variables OnlyVariables(std::map<std::string, std::string> values = {}) {
  values.emplace("HOME", "/nonexistent");
  return [values](const char* name) { return values.contains(name) ? values.at(name) : ""; };
}

// A socket on a free port of loopback, which takes connections and never answers.
class SilentPort {
 public:
  SilentPort();
  SilentPort(const SilentPort&) = delete;
  SilentPort& operator=(const SilentPort&) = delete;
  ~SilentPort();

  int number() const { return number_; }

 private:
  int socket_;
  int number_;
};

// The real S3 server of scripts/s3-server, for as long as this lives.
class S3Server {
 public:
  // Returns once the server is ready, or has ended.
  explicit S3Server(const std::string& script);
  S3Server(const S3Server&) = delete;
  S3Server& operator=(const S3Server&) = delete;
  ~S3Server();

  bool is_running() const { return process_ != 0; }
  S3Config config() const;

 private:
  const io::TempDir dir_;
  const int port_ = SilentPort().number();
  pid_t process_ = 0;
};

}  // namespace millrace::objstore
