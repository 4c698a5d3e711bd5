#include "arrow/directory/fault_guard.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include "base/mutex.h"
#include "base/status.h"

namespace millrace::arrow {

// The handler can take no lock, so slots are reused and never freed.
struct FaultGuard::Slot {
  std::atomic<const char*> start = nullptr;  // Null while the slot is free.
  std::atomic<size_t> size = 0;
  std::atomic<bool> has_faulted = false;
  Slot* next = nullptr;
  Slot* next_free = nullptr;
};

namespace {

std::atomic<FaultGuard::Slot*> guard_slots = nullptr;
Mutex guard_mutex;
FaultGuard::Slot* free_guard_slots ABSL_GUARDED_BY(guard_mutex) = nullptr;
struct sigaction earlier_bus_action = {};

bool ZeroGuardedMapping(const void* address) {
  for (FaultGuard::Slot* slot = guard_slots; slot != nullptr; slot = slot->next) {
    const char* const start = slot->start;
    const size_t size = slot->size;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (start == nullptr || offset >= size || start != slot->start) continue;
    slot->has_faulted = true;
    return mmap(const_cast<char*>(start), size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                -1, 0) != MAP_FAILED;
  }
  return false;
}

void OnBusError(int number, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  const bool is_fault = info->si_code > 0;
  if (!is_fault || !ZeroGuardedMapping(info->si_addr)) {
    // A real fault is raised again when the handler returns, and then goes to the earlier handler.
    sigaction(number, &earlier_bus_action, nullptr);
    if (!is_fault) raise(number);
  }
  errno = saved_errno;
}

}  // namespace

FaultGuard::FaultGuard(std::string_view mapping) {
  const MutexLock lock(guard_mutex);
  if (guard_slots == nullptr) {
    struct sigaction action = {};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO;
    MR_CHECK(sigaction(SIGBUS, &action, &earlier_bus_action) == 0);
  }
  if (free_guard_slots == nullptr) guard_slots = free_guard_slots = new Slot{.next = guard_slots};
  slot_ = free_guard_slots;
  free_guard_slots = slot_->next_free;
  slot_->has_faulted = false;
  slot_->size = mapping.size();
  slot_->start = mapping.data();
}

FaultGuard::~FaultGuard() {
  const MutexLock lock(guard_mutex);
  slot_->start = nullptr;
  slot_->next_free = free_guard_slots;
  free_guard_slots = slot_;
}

bool FaultGuard::has_faulted() const { return slot_->has_faulted; }

}  // namespace millrace::arrow
