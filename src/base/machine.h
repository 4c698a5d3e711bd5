#pragma once

// The resources that the operating system gives this process, and how much of them it uses.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace millrace::inline base {

// The machine's memory, or its cgroup's limit if that is less.
uint64_t UsableMemoryBytes();

// The lowest memory limit of the cgroups, v1 or v2, that `membership` lists, and of their parents.
// `membership` has the form of /proc/self/cgroup, and `root` that of /sys/fs/cgroup.
std::optional<uint64_t> CgroupMemoryLimit(const std::string& membership, const std::string& root);

// The cores that this process may run on, or its cgroup's quota if that is less.
size_t UsableCores();

// The CPU quota in whole cores, rounded up. The arguments are those of CgroupMemoryLimit().
std::optional<uint64_t> CgroupCoreLimit(const std::string& membership, const std::string& root);

// Makes UsableCores() return `cores`. Call it before any thread is started.
void SetUsableCores(size_t cores);

// The CPU time that the calling thread has used. It takes a system call.
std::chrono::nanoseconds ThreadCpuTime();

// The memory that this process uses. All fields are zero if /proc cannot be read.
struct ProcessMemory {
  uint64_t virtual_bytes;
  uint64_t resident_bytes;
  uint64_t anonymous_bytes;  // Resident and not backed by a file, so the kernel cannot drop it.
};
ProcessMemory ReadProcessMemory();

// Raises the soft limit to the hard one: each connection and each open block takes a descriptor.
void RaiseOpenFileLimit();
// The soft limit.
uint64_t OpenFileLimit();

}  // namespace millrace::inline base
