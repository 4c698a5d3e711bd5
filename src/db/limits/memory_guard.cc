#include "db/limits/memory_guard.h"

#include <algorithm>

namespace millrace::db {
namespace {

// The program's code, which the resident size leaves out.
constexpr uint64_t kCodeBytes = 16 << 20;

uint64_t BytesLeft(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }

uint64_t BytesKeptForReads(const MemoryShares& shares) { return shares.limit / 16; }

SampledMetric HeldBytesMetric(MetricRegistry* registry, const char* by,
                              const MemoryBudget& budget) {
  return {registry,
          {"millrace_memory_held_bytes", "Memory that running work has reserved.", {{"by", by}}},
          [&budget] { return budget.used(); }};
}

}  // namespace

MemoryGuard::MemoryGuard(uint64_t limit_bytes, MetricRegistry* registry)
    : shares_{limit_bytes},
      all_work_(0, "what is free of --memory.limit"),
      reads_(shares_.reads(), "the part of --memory.limit that all reads share", &all_work_),
      rules_(shares_.reads(), "the part of --memory.limit that all rules share", &all_work_),
      decoding_(shares_.decoding(), "the part of --memory.limit for write requests", &all_work_),
      compaction_(shares_.compaction(), "the part of --memory.limit for compaction", &all_work_),
      limit_metric_(registry, {"millrace_memory_limit_bytes", "--memory.limit."},
                    [this] { return shares_.limit; }),
      headroom_metric_(
          registry,
          {"millrace_memory_headroom_bytes", "By how much memory may grow before writes get 503."},
          [this] { return HeadroomForWrites(); }),
      reads_metric_(HeldBytesMetric(registry, "reads", reads_)),
      rules_metric_(HeldBytesMetric(registry, "rules", rules_)),
      decoding_metric_(HeldBytesMetric(registry, "writes", decoding_)),
      compaction_metric_(HeldBytesMetric(registry, "compaction", compaction_)) {
  Update(0, {});
}

void MemoryGuard::Update(uint64_t resident_bytes, HeadMemory heads) {
  // The last eighth is for growth between two updates, and for the kernel's buffers.
  const uint64_t ceiling = BytesLeft(shares_.limit / 8 * 7, kCodeBytes);
  const uint64_t reserved = all_work_.used();
  const uint64_t counted = heads.held_bytes + heads.cached_bytes + reserved;
  const uint64_t headroom =
      BytesLeft(ceiling, std::max(resident_bytes, counted) + heads.flush_bytes);
  headroom_ = headroom;
  all_work_.set_limit(reserved + headroom);
}

// Also flush if the largest request or compaction could not fit even alone. Otherwise it would keep
// failing until the head is flushed for its age.
bool MemoryGuard::WantsFlush(uint64_t head_bytes) const {
  const uint64_t largest_work = std::max(
      {shares_.decoding() + BytesKeptForReads(shares_), shares_.reads(), shares_.compaction()});
  return (is_tight() || all_work_.limit() < largest_work) && head_bytes >= shares_.limit / 32;
}

uint64_t MemoryGuard::HeadroomForWrites() const {
  return BytesLeft(headroom_, BytesKeptForReads(shares_));
}

uint64_t MemoryGuard::spare_bytes() const { return BytesLeft(headroom_, shares_.limit / 4); }

MemoryReservation MemoryGuard::ReserveSpare(uint64_t bytes) {
  MemoryReservation reservation(&all_work_);
  reservation.Grow(std::min(bytes, spare_bytes())).IgnoreError();  // Others were quicker.
  return reservation;
}

absl::Status MemoryGuard::AdmitWrite() const {
  if (HeadroomForWrites() > 0) return absl::OkStatus();
  return absl::UnavailableError("memory is short until a flush or a read ends (--memory.limit)");
}

}  // namespace millrace::db
