#include "base/process_metrics.h"

#include <dirent.h>
#include <sys/stat.h>

#include <cmath>
#include <ctime>

#include "base/machine.h"

namespace millrace::inline base {
namespace {

double ProcessCpuSeconds() {
  timespec used = {};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

double OpenFileCount() {
  // From Linux 6.2 the directory's size is the count, which spares a walk over every connection.
  struct stat facts = {};
  if (stat("/proc/self/fd", &facts) == 0 && facts.st_size > 0) return facts.st_size;
  DIR* const dir = opendir("/proc/self/fd");
  if (dir == nullptr) return NAN;
  int count = -1;  // The directory itself is open.
  while (const dirent* entry = readdir(dir)) count += entry->d_name[0] != '.';
  closedir(dir);
  return count;
}

}  // namespace

ProcessMetrics::ProcessMetrics(MetricRegistry* registry, int64_t start_time_ms) {
  const auto add = [&](const char* name, const char* help, std::function<double()> read) {
    metrics_.emplace_back(registry, MetricName{name, help}, std::move(read));
  };
  add("process_cpu_seconds_total", "CPU time, user and system.", ProcessCpuSeconds);
  add("process_resident_memory_bytes", "Resident memory.", ProcessResidentBytes);
  add("process_virtual_memory_bytes", "Address space, most of it only reserved.",
      [] { return ReadProcessMemory().virtual_bytes; });
  add("process_open_fds", "Open files and connections.", OpenFileCount);
  add("process_max_fds", "The limit on open files and connections.", OpenFileLimit);
  add("process_start_time_seconds", "When the process started, in Unix time.",
      [start_time_ms] { return static_cast<double>(start_time_ms) / 1e3; });
}

uint64_t ProcessResidentBytes() { return ReadProcessMemory().resident_bytes; }

}  // namespace millrace::inline base
