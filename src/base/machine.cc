#include "base/machine.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <fstream>
#include <iterator>
#include <sstream>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_split.h>

#include "base/text.h"

namespace millrace::inline base {
namespace {

constexpr char kCgroupRoot[] = "/sys/fs/cgroup";

std::atomic<size_t> chosen_cores = 0;

std::string CgroupMembership() {
  std::ifstream file("/proc/self/cgroup");
  return {std::istreambuf_iterator<char>(file), {}};
}

// The least that `read` finds in the folders of the process's groups of one controller, and in
// those of their parents.
std::optional<uint64_t> LeastOfCgroups(
    const std::string& membership, const std::string& root, std::string_view controller,
    absl::FunctionRef<std::optional<uint64_t>(const std::string& folder, bool is_v2)> read) {
  std::optional<uint64_t> least;
  for (const absl::string_view line : absl::StrSplit(membership, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || !fields[2].starts_with('/')) continue;
    const bool is_v2 = fields[1].empty();
    if (!is_v2 && Cat(",", fields[1], ",").find(Cat(",", controller, ",")) == std::string::npos)
      continue;
    for (std::string group = fields[2];; group.resize(group.rfind('/'))) {
      const std::string folder = is_v2 ? Cat(root, group) : Cat(root, "/", controller, group);
      if (const std::optional<uint64_t> limit = read(folder, is_v2))
        least = std::min(*limit, least.value_or(*limit));
      if (group.empty()) break;
    }
  }
  return least;
}

std::optional<uint64_t> MemoryLimitIn(const std::string& folder, bool is_v2) {
  std::ifstream file(Cat(folder, is_v2 ? "/memory.max" : "/memory.limit_in_bytes"));
  uint64_t limit = 0;
  return file >> limit ? std::optional(limit) : std::nullopt;
}

// No quota is written "max" in v2, and -1 in v1.
std::optional<uint64_t> CoreLimitIn(const std::string& folder, bool is_v2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (is_v2) {
    std::ifstream(Cat(folder, "/cpu.max")) >> quota >> period;
  } else {
    std::ifstream(Cat(folder, "/cpu.cfs_quota_us")) >> quota;
    std::ifstream(Cat(folder, "/cpu.cfs_period_us")) >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

// Under a small quota, two threads still let one work while the other waits.
size_t CountCores() {
  cpu_set_t set;
  const size_t cores = sched_getaffinity(0, sizeof(set), &set) == 0
                           ? CPU_COUNT(&set)
                           : std::max(1U, std::thread::hardware_concurrency());
  const uint64_t quota = CgroupCoreLimit(CgroupMembership(), kCgroupRoot).value_or(cores);
  return std::min<uint64_t>(cores, std::max<uint64_t>(quota, 2));
}

}  // namespace

uint64_t UsableMemoryBytes() {
  const uint64_t machine = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::min(machine, CgroupMemoryLimit(CgroupMembership(), kCgroupRoot).value_or(machine));
}

std::optional<uint64_t> CgroupMemoryLimit(const std::string& membership, const std::string& root) {
  return LeastOfCgroups(membership, root, "memory", MemoryLimitIn);
}

std::optional<uint64_t> CgroupCoreLimit(const std::string& membership, const std::string& root) {
  return LeastOfCgroups(membership, root, "cpu", CoreLimitIn);
}

size_t UsableCores() {
  static const size_t counted = CountCores();
  const size_t chosen = chosen_cores;
  return chosen > 0 ? chosen : counted;
}

void SetUsableCores(size_t cores) { chosen_cores = cores; }

std::chrono::nanoseconds ThreadCpuTime() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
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
