#pragma once

#include <set>
#include <string>
#include <string_view>

namespace millrace::http {

// Empty if the machine has none.
std::string HostName();

// The host names that are safe from DNS rebinding, because no outside DNS server controls them: IP
// addresses, localhost, the machine's own names, and Docker's name for the host.
class LocalNames {
 public:
  // Reads the hosts file. Asks no DNS server.
  LocalNames();

  void Add(std::string_view name);
  // `host` is as in HttpUrl: in lower case, and without a port or brackets.
  bool Contains(std::string_view host) const;

 private:
  std::set<std::string, std::less<>> names_;
};

}  // namespace millrace::http
