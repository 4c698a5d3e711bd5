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

LocalNames::LocalNames() : names_{"localhost", "host.docker.internal"}, endings_{".localhost"} {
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

void LocalNames::Add(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  std::string lower = absl::AsciiStrToLower(ToAbsl(name));
  if (lower.starts_with('*')) {
    endings_.push_back(lower.substr(1));
  } else {
    names_.insert(std::move(lower));
  }
}

bool LocalNames::Contains(std::string_view host) const {
  if (host.find(':') != host.npos || host.find_first_not_of("0123456789.") == host.npos)
    return true;
  if (host.ends_with('.')) host.remove_suffix(1);
  return names_.contains(host) || std::ranges::any_of(endings_, [host](const std::string& end) {
           return host.ends_with(end);
         });
}

bool IsPrivateName(std::string_view host) {
  constexpr std::array kEndings = {".svc", ".local", ".internal", ".home.arpa"};
  if (host.find('.') == host.npos) return true;
  if (host.ends_with('.')) host.remove_suffix(1);
  return std::ranges::any_of(kEndings, [host](const char* end) { return host.ends_with(end); });
}

}  // namespace millrace::http
