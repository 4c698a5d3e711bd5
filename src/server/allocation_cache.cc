// Replaces operator new and delete, so that each thread reuses the small blocks that it has freed.
// A short query makes hundreds, and glibc keeps only seven of a size for a thread. All blocks are
// malloc()'s own, so any of them may go back by free(), on any thread.

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

#include <absl/base/config.h>

// A sanitizer must see every call. Without sized deallocation, no block would be kept.
#if defined(__cpp_sized_deallocation) && !defined(ABSL_HAVE_ADDRESS_SANITIZER) && \
    !defined(ABSL_HAVE_THREAD_SANITIZER)

namespace millrace::server {
namespace {

class FreedBlocks {
 public:
  static constexpr size_t kLargest = 4104;

  // glibc's own sizes are 8 more than a multiple of 16, so this wastes nothing.
  static size_t Rounded(size_t bytes) { return ClassOf(bytes) * 16 + 8; }

  // Null if there is none of that size.
  void* Take(size_t bytes) {
    Block*& first = lists_[ClassOf(bytes)];
    if (first == nullptr) {
      missed_ += CostOf(bytes);
      return nullptr;
    }
    room_ += CostOf(bytes);
    __builtin_prefetch(first->next);
    return std::exchange(first, first->next);
  }

  void Put(void* memory, size_t bytes) {
    if (room_ < CostOf(bytes) && !MakeRoom()) return std::free(memory);
    room_ -= CostOf(bytes);
    Block*& first = lists_[ClassOf(bytes)];
    first = new (memory) Block{first};
  }

 private:
  static constexpr size_t kRoom = 256 << 10;
  // A thread that would have used more may take more shares of that size, of the few that there
  // are.
  static constexpr size_t kMostShares = 4;
  static constinit inline std::atomic<int> spare_shares = 8;

  struct Block {
    Block* next;
  };

  static size_t ClassOf(size_t bytes) { return (bytes + 7) / 16; }
  // The number of blocks is bounded too, since each may keep a page from the system.
  static size_t CostOf(size_t bytes) { return Rounded(bytes) + 128; }

  void FreeAll() {
    for (Block*& first : lists_) {
      while (first != nullptr) std::free(std::exchange(first, first->next));
    }
  }

  bool TakeShare() {
    // More room is no use to a thread that frees the blocks of others, or far more than would fit.
    if (shares_ == kMostShares || missed_ < kRoom || missed_ > 2 * kMostShares * kRoom)
      return false;
    if (--spare_shares >= 0) return true;
    ++spare_shares;
    return false;
  }

  // Grows, or else starts afresh, so that sizes that are no longer used do not stay. False if the
  // thread is ending.
  [[gnu::noinline]] bool MakeRoom() {
    struct AtThreadEnd {
      ~AtThreadEnd() {
        blocks.FreeAll();
        blocks.room_ = 0;
        spare_shares += blocks.shares_ - 1;
        blocks.has_ended_ = true;
      }
      FreedBlocks& blocks;
    };
    if (has_ended_) return false;
    thread_local const AtThreadEnd at_end = {*this};
    if (shares_ == 0 || TakeShare()) {
      ++shares_;
      room_ += kRoom;
    } else {
      FreeAll();
      room_ = shares_ * kRoom;
      missed_ = 0;
    }
    return true;
  }

  size_t room_ = 0;
  size_t shares_ = 0;
  size_t missed_ = 0;  // The cost of the blocks that it has lacked since it started afresh.
  bool has_ended_ = false;
  std::array<Block*, kLargest / 16 + 1> lists_ = {};
};

// It has no destructor, so using it needs no check.
constinit thread_local FreedBlocks freed_blocks;

}  // namespace
}  // namespace millrace::server

[[gnu::noinline]] void* operator new(size_t bytes) {
  using millrace::server::FreedBlocks;
  if (bytes <= FreedBlocks::kLargest) {
    if (void* const kept = millrace::server::freed_blocks.Take(bytes)) return kept;
    bytes = FreedBlocks::Rounded(bytes);
  }
  void* const memory = std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }

[[gnu::noinline]] void operator delete(void* memory, size_t bytes) noexcept {
  if (memory == nullptr || bytes > millrace::server::FreedBlocks::kLargest)
    return std::free(memory);
  millrace::server::freed_blocks.Put(memory, bytes);
}

#endif
