#include "base/machine.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

#include <absl/strings/str_split.h>

#include "base/text.h"

namespace millrace::inline base {

uint64_t UsableMemoryBytes() {
  const uint64_t machine = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  std::ifstream file("/proc/self/cgroup");
  const std::string membership(std::istreambuf_iterator<char>(file), {});
  return std::min(machine, CgroupMemoryLimit(membership, "/sys/fs/cgroup").value_or(machine));
}

std::optional<uint64_t> CgroupMemoryLimit(const std::string& membership, const std::string& root) {
  std::optional<uint64_t> least;
  for (const absl::string_view line : absl::StrSplit(membership, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || !fields[2].starts_with('/')) continue;
    const bool is_v2 = fields[1].empty();
    if (!is_v2 && fields[1].find("memory") == std::string::npos) continue;
    for (std::string group = fields[2];; group.resize(group.rfind('/'))) {
      std::ifstream file(is_v2 ? Cat(root, group, "/memory.max")
                               : Cat(root, "/memory", group, "/memory.limit_in_bytes"));
      if (uint64_t limit = 0; file >> limit) least = std::min(limit, least.value_or(limit));
      if (group.empty()) break;
    }
  }
  return least;
}

ProcessMemory ReadProcessMemory() {
  // Kept open, so that it can be read when the process is out of descriptors.
  static const int statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 256> text;
  const ssize_t size = pread(statm, text.data(), text.size(), 0);
  std::istringstream pages(std::string(text.data(), std::max<ssize_t>(size, 0)));
  uint64_t mapped = 0;
  uint64_t resident = 0;
  uint64_t of_files = 0;
  pages >> mapped >> resident >> of_files;
  const uint64_t page = sysconf(_SC_PAGESIZE);
  return {mapped * page, resident * page, (resident - std::min(resident, of_files)) * page};
}

uint64_t OpenFileLimit() {
  rlimit limit = {.rlim_cur = RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

void RaiseOpenFileLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace millrace::inline base
