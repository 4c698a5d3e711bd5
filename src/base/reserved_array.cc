#include "base/reserved_array.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <new>

#include <absl/base/config.h>

namespace millrace::inline base {
namespace {

constexpr size_t kFirstUsableBytes = 64 << 10;
constexpr size_t kHugePageBytes = 2 << 20;
// Huge pages save faults and TLB misses, but a part-used one is a large share of a small array.
constexpr size_t kSmallPagesBytes = 16 * kHugePageBytes;

// Inaccessible pages count against no overcommit limit.
char* ReserveAddresses(void* at) {
  void* const memory =
      mmap(at, ReservedMemory::capacity(), PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0), -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return static_cast<char*>(memory);
}

// A small machine may have few addresses too, and so has a process under ThreadSanitizer.
size_t ChooseCapacity() {
  constexpr size_t kGiB = size_t{1} << 30;
#ifdef ABSL_HAVE_THREAD_SANITIZER
  return 4 * kGiB;
#else
  constexpr size_t kRangesUnderALimit = 256;  // Enough for several heads.
  const size_t gibibytes = std::clamp<int64_t>(
      sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / int64_t{2 * kGiB}, 4, 32);
  rlimit addresses = {.rlim_cur = RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &addresses);
  const size_t share = addresses.rlim_cur / kRangesUnderALimit / kHugePageBytes * kHugePageBytes;
  return std::clamp(share, 8 * kSmallPagesBytes, gibibytes * kGiB);
#endif
}

}  // namespace

size_t ReservedMemory::capacity() {
  static const size_t bytes = ChooseCapacity();
  return bytes;
}

ReservedMemory::ReservedMemory() : data_(ReserveAddresses(nullptr)) {}

ReservedMemory::~ReservedMemory() { munmap(data_, capacity()); }

void ReservedMemory::Reset() {
  if (usable_bytes_ > 0) ReserveAddresses(data_);
  usable_bytes_ = 0;
}

void ReservedMemory::Grow(size_t bytes) {
  MR_CHECK(bytes <= capacity());
  const MutexLock lock(growing_);
  if (bytes <= usable_bytes_) return;
  const size_t usable = bytes <= kSmallPagesBytes
                            ? std::max(std::bit_ceil(bytes), kFirstUsableBytes)
                            : (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  if (usable > kSmallPagesBytes && usable_bytes_ <= kSmallPagesBytes) {
    madvise(data_ + kSmallPagesBytes, capacity() - kSmallPagesBytes, MADV_HUGEPAGE);
  }
  // What is asked for in one large step is used whole.
  if (const size_t whole = bytes / kHugePageBytes * kHugePageBytes;
      usable_bytes_ + kHugePageBytes < whole)
    madvise(data_, whole, MADV_HUGEPAGE);
  if (mprotect(data_ + usable_bytes_, usable - usable_bytes_, PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
  usable_bytes_ = usable;
}

}  // namespace millrace::inline base
