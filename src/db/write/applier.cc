#include "db/write/applier.h"

#include <thread>

#include "base/machine.h"
#include "db/change_observer.h"

namespace millrace::db {
namespace {

// Readers of the head wait for a whole round, and its rows take some megabytes. A larger
// write is applied alone, which lets them in between its rows.
constexpr size_t kMaxRoundBytes = 512 << 10;
constexpr size_t kMaxRoundWrites = 256;
constexpr size_t kMaxKeptDecodingBytes = 8 << 20;

// Calls `work` on up to that many threads, while it `is_needed`. Each thread wakes half of the
// rest, since waking takes about as long as applying some hundreds of rows.
void FanOut(Executor& workers, size_t threads, absl::FunctionRef<void()> work,
            absl::FunctionRef<bool()> is_needed) {
  if (!is_needed()) return;
  if (threads == 1) return work();
  ParallelFor(workers, 2,
              [&](size_t half) { FanOut(workers, (threads + half) / 2, work, is_needed); });
}

}  // namespace

std::chrono::nanoseconds Applier::Apply(std::span<const Write> writes, head::Head& head,
                                        Timestamp late_before) {
  while (!writes.empty()) {
    size_t count = 1;
    size_t bytes = writes.front().record.size();
    for (; count < std::min(writes.size(), kMaxRoundWrites); ++count) {
      if (bytes + writes[count].record.size() > kMaxRoundBytes) break;
      bytes += writes[count].record.size();
    }
    if (options_.apply_threads > 1 && bytes >= options_.parallel_apply_bytes &&
        bytes <= kMaxRoundBytes) {
      ApplyTogether(writes.first(count), head, late_before);
    } else {
      for (const Write& write : writes.first(count)) ApplyAlone(write, head, late_before);
    }
    writes = writes.subspan(count);

    size_t kept = 0;
    for (const WalRecord& record : decoded_) kept += record.rows.capacity_bytes();
    if (kept > kMaxKeptDecodingBytes) decoded_ = std::vector<WalRecord>(1);
  }
  return std::exchange(shared_time_, {});
}

void Applier::ApplyAlone(const Write& write, head::Head& head, Timestamp late_before) {
  WalRecord& record = decoded_.front();
  MR_CHECK(record.Decode(write.record).ok());
  write.result->late = head.Apply(record.rows, record.packed_metadata, late_before);
  if (write.observer != nullptr) write.observer->AfterWrite(record.rows, head.index());
}

void Applier::ApplyTogether(std::span<const Write> writes, head::Head& head,
                            Timestamp late_before) {
  if (decoded_.size() < writes.size()) decoded_.resize(writes.size());
  std::vector<head::LanedRows> laned(writes.size());
  RunShared(writes.size(), [&](size_t i) {
    MR_CHECK(decoded_[i].Decode(writes[i].record).ok());
    laned[i].Sort(decoded_[i].rows);
  });
  std::vector<std::string_view> metadata;
  for (const WalRecord& record : std::span(decoded_).first(writes.size()))
    metadata.insert(metadata.end(), record.packed_metadata.begin(), record.packed_metadata.end());
  head.ApplyByLane(laned, metadata, late_before,
                   [this](size_t count, auto work) { RunShared(count, work); });
  for (size_t i = 0; i < writes.size(); ++i) {
    writes[i].result->late = laned[i].late;
    if (writes[i].observer != nullptr)
      writes[i].observer->AfterWrite(decoded_[i].rows, head.index());
  }
}

// Takes only `apply_threads` of the workers, so that others are free for the WAL and for replies.
void Applier::RunShared(size_t count, absl::FunctionRef<void(size_t)> work) {
  if (count == 1) return work(0);
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<size_t> next = 0;
  FanOut(
      workers_, std::min(count, options_.apply_threads),
      [&] {
        const bool is_caller = std::this_thread::get_id() == caller;
        if (is_caller) shared_time_ -= ThreadCpuTime();
        for (size_t i = next++; i < count; i = next++) work(i);
        if (is_caller) shared_time_ += ThreadCpuTime();
      },
      [&] { return next < count; });
}

}  // namespace millrace::db
