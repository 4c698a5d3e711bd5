#include "http/auth/local_names.h"

#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include <absl/strings/ascii.h>

#include "base/mutex.h"
#include "base/text.h"

namespace millrace::http {

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name = {};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "";
}

LocalNames::LocalNames() : names_{"localhost", "host.docker.internal"} {
  const std::string own = HostName();
  Add(own);
  Add(own.substr(0, own.find('.')));

  static Mutex hosts_mutex;  // gethostent() has one cursor for the whole process.
  const MutexLock lock(hosts_mutex);
  sethostent(0);
  while (const hostent* entry = gethostent()) {
    std::vector<std::string_view> listed = {entry->h_name};
    for (char** alias = entry->h_aliases; *alias != nullptr; ++alias) listed.emplace_back(*alias);
    const bool is_loopback =
        entry->h_addrtype == AF_INET && entry->h_addr_list[0][0] == IN_LOOPBACKNET;
    if (!is_loopback && std::ranges::find(listed, own) == listed.end()) continue;
    for (const std::string_view name : listed) Add(name);
  }
  endhostent();
}

void LocalNames::Add(std::string_view name) { names_.insert(absl::AsciiStrToLower(ToAbsl(name))); }

bool LocalNames::Contains(std::string_view host) const {
  if (host.find(':') != host.npos || host.find_first_not_of("0123456789.") == host.npos)
    return true;
  if (host.ends_with('.')) host.remove_suffix(1);
  return host.ends_with(".localhost") || names_.contains(host);
}

}  // namespace millrace::http
