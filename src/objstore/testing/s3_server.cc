#include "objstore/testing/s3_server.h"

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"

namespace millrace::objstore {

SilentPort::SilentPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  MR_CHECK(bind(socket_, generic, size) == 0 && listen(socket_, 16) == 0 &&
           getsockname(socket_, generic, &size) == 0);
  number_ = ntohs(address.sin_port);
}

SilentPort::~SilentPort() { close(socket_); }

S3Server::S3Server(const std::string& script) {
  const std::string port = Cat(port_);
  process_ = fork();
  MR_CHECK(process_ >= 0);
  if (process_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl(script.c_str(), script.c_str(), dir_.path().c_str(), port.c_str(), nullptr);
    _exit(1);
  }
  const auto bucket = OpenBucket({config()}, OnlyVariables());
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  while (waitpid(process_, nullptr, WNOHANG) == 0) {
    const auto now = std::chrono::steady_clock::now();
    if (now > deadline || (*bucket)->List("", {.deadline = now + std::chrono::seconds(1)}).ok())
      return;
    usleep(20'000);
  }
  process_ = 0;
}

S3Server::~S3Server() {
  if (!is_running()) return;
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

S3Config S3Server::config() const {
  return {.bucket = "metrics",
          .endpoint = Cat("http://127.0.0.1:", port_),
          .region = "eu-test-1",
          .access_key = "tester",
          .secret_key = "secret-of-tester"};
}

}  // namespace millrace::objstore
