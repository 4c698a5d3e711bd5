#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::http {

// Empty if the machine has none.
std::string HostName();

// The host names that are safe from DNS rebinding, because no outside DNS server controls them: IP
// addresses, localhost, the machine's own names, and Docker's name for the host.
class LocalNames {
 public:
  // Reads the hosts file. Asks no DNS server.
  LocalNames();

  // A leading "*" stands for any text.
  void Add(std::string_view name);
  // `host` is as in HttpUrl: in lower case, and without a port or brackets.
  bool Contains(std::string_view host) const;

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> endings_;
};

// Whether only a private network can resolve `host`, which is as for Contains(). That holds for the
// names that Docker and Kubernetes give to services: "millrace", "millrace.monitoring.svc" and
// "millrace.monitoring.svc.cluster.local". "millrace.monitoring" has the form of a public name.
bool IsPrivateName(std::string_view host);

}  // namespace millrace::http
