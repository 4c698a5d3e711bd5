#include "db/cache/remote_block.h"

#include <algorithm>
#include <chrono>

#include <absl/cleanup/cleanup.h>

#include "base/log.h"
#include "base/text.h"
#include "db/cache/whole_block.h"

namespace millrace::db {
namespace {

using block::PageRef;

// Larger ranges are split, since one connection is slower than several.
constexpr uint64_t kMaxRequestBytes = 2 << 20;
// Bytes between two wanted ranges cost less than another request.
constexpr uint64_t kMaxJoinedGapBytes = 64 << 10;
constexpr uint64_t kMaxPrefetchBytes = 64 << 20;
// One read's prefetch takes at most this fraction (1/n) of the cache.
constexpr uint64_t kPrefetchShareOfCache = 4;
constexpr uint64_t kDownloadStepBytes = 8 << 20;
constexpr std::chrono::minutes kLongestUnboundedWait(1);
constexpr std::chrono::milliseconds kReplyTime(200);
constexpr int64_t kAwayMs = 5 * kMinuteMs;

bool HasDeadline(const storage::ReadContext& context) {
  return context.deadline != std::chrono::steady_clock::time_point::max();
}

std::vector<PageRef> JoinNeighbours(std::vector<PageRef> ranges) {
  std::ranges::sort(ranges, {}, &PageRef::offset);
  std::vector<PageRef> joined;
  for (const PageRef range : ranges) {
    if (joined.empty() ||
        range.offset > joined.back().offset + joined.back().size + kMaxJoinedGapBytes) {
      joined.push_back(range);
    } else {
      PageRef& last = joined.back();
      last.size = std::max(last.size, range.offset + range.size - last.offset);
    }
  }
  return joined;
}

}  // namespace

bool RemoteBlock::IsAway() const {
  const int64_t failed_ms = std::max<int64_t>(access_.failed_ms, missed_ms_);
  return !is_local_ && TimeRange{failed_ms, failed_ms + kAwayMs}.Contains(access_.clock.NowMs());
}

uint64_t RemoteBlock::prefetch_bytes() const {
  return std::min(access_.cache.capacity() / kPrefetchShareOfCache, kMaxPrefetchBytes);
}

objstore::CallContext RemoteBlock::Bound(const storage::ReadContext& context) const {
  const auto now = std::chrono::steady_clock::now();
  // A little early, so that the client gets the cause and not its own timeout.
  const auto margin = std::min<std::chrono::nanoseconds>((context.deadline - now) / 10, kReplyTime);
  return {HasDeadline(context) ? context.deadline - margin : now + kLongestUnboundedWait,
          context.cancelled != nullptr ? context.cancelled : &access_.stopped};
}

// A wrong prefix, a lagging replica of the bucket or a lost permission all look like a missing
// object, and may pass. So none of them gets a code that says "damaged".
absl::Status RemoteBlock::Explain(const absl::Status& error, const storage::ReadContext& context) {
  if (absl::IsCancelled(error)) return error;
  access_.read_failures.Add();
  if (absl::IsDeadlineExceeded(error) && HasDeadline(context))
    return absl::UnavailableError(error.message());
  if (absl::IsDataLoss(error)) {
    ReportDamage(error);
    return error;
  }
  if (!absl::IsNotFound(error)) {
    access_.failed_ms = access_.clock.NowMs();
    return absl::UnavailableError(error.message());
  }
  missed_ms_ = access_.clock.NowMs();
  if (Health sound = Health::kSound; health_.compare_exchange_strong(sound, Health::kMissing))
    Log(LogLevel::kError, "the bucket lacks a block", {{"err", error}});
  return absl::UnavailableError(Cat("the bucket lacks a block: ", error.message()));
}

absl::StatusOr<std::string> RemoteBlock::Get(PageRef range, const storage::ReadContext& context) {
  MR_TRY(context.Check());
  // Nobody waits for a read that has no end and cannot be cancelled. It is an estimate.
  if (!HasDeadline(context) && context.cancelled == nullptr && IsAway())
    return absl::UnavailableError(Cat(access_.bucket.name(), " failed a short while ago"));
  const auto began = std::chrono::steady_clock::now();
  access_.reads.Add();
  const objstore::CallContext bound = Bound(context);
  absl::StatusOr<std::string> bytes = access_.gate.Pass(bound, [&] {
    return access_.bucket.GetRange(BlockKey(name_), range.offset, range.size, bound);
  });
  if (!bytes.ok()) return Explain(bytes.status(), context);
  access_.read_duration.ObserveSince(began);
  access_.read_bytes.Add(range.size);
  access_.failed_ms = missed_ms_ = kMinTime;
  Health missing = Health::kMissing;
  health_.compare_exchange_strong(missing, Health::kSound);
  return bytes;
}

absl::Status RemoteBlock::GetAndUse(PageRef range, const storage::ReadContext& context,
                                    absl::FunctionRef<absl::Status(std::string)> use) {
  bool had_room = false;
  absl::Status status = access_.memory.Hold(range.size, Bound(context), [&] {
    had_room = true;
    MR_ASSIGN(std::string bytes, Get(range, context));
    return use(std::move(bytes));
  });
  if (had_room) return status;
  return Explain(Annotate(status, Cat("waiting for other reads of ", access_.bucket.name())),
                 context);
}

absl::Status RemoteBlock::Download(io::FileSystem& fs, const std::string& path) {
  MR_ASSIGN(const auto file, fs.Create(path));
  for (uint64_t at = 0; at < size_; at += kDownloadStepBytes) {
    MR_TRY(GetAndUse({at, std::min(size_ - at, kDownloadStepBytes)},
                     {.cancelled = &access_.stopped},
                     [&](const std::string& step) { return file->Write(at, step); }));
  }
  return file->Sync();
}

absl::Status RemoteBlock::FetchUnclaimed(std::span<const PageRef> ranges,
                                         const storage::ReadContext& context) {
  std::vector<PageRef> pieces;
  for (const PageRef range : ranges) {
    std::ranges::copy(access_.cache.Claim(name_, range, kMaxRequestBytes),
                      std::back_inserter(pieces));
  }
  const absl::Cleanup release = [&] {
    for (const PageRef piece : pieces) {
      if (piece.size != 0) access_.cache.Release(name_, piece.offset);
    }
  };
  return block::TryEachAtOnce(access_.workers, pieces.size(), [&](size_t i) {
    return GetAndUse(pieces[i], context, [&](std::string bytes) {
      access_.cache.Fill(name_, pieces[i].offset, std::move(bytes));
      pieces[i].size = 0;
      return absl::OkStatus();
    });
  });
}

absl::Status RemoteBlock::Fetch(std::vector<PageRef> ranges, const storage::ReadContext& context) {
  for (PageRef& range : ranges)
    range.size = std::min(range.size, size_ - std::min(range.offset, size_));
  std::erase_if(ranges, [this](PageRef range) { return range.size == 0 || Has(range); });
  ranges = JoinNeighbours(std::move(ranges));
  MR_TRY(FetchUnclaimed(ranges, context));
  for (const PageRef range : ranges) {
    const absl::Status awaited = access_.cache.Await(name_, range, Bound(context));
    if (awaited.ok()) continue;
    return Explain(
        Annotate(awaited, Cat("cannot read ", access_.bucket.name(), "/", BlockKey(name_))),
        context);
  }
  return absl::OkStatus();
}

absl::Status RemoteBlock::Read(uint64_t offset, std::span<char> out,
                               const storage::ReadContext& context) {
  if (access_.cache.Read(name_, offset, out)) return absl::OkStatus();
  MR_TRY(Fetch({{offset, out.size()}}, context));
  if (access_.cache.Read(name_, offset, out)) return absl::OkStatus();
  // The cache has dropped it already, or another read's fetch of it has failed.
  return GetAndUse({offset, out.size()}, context, [&](const std::string& bytes) {
    std::ranges::copy(bytes, out.begin());
    return absl::OkStatus();
  });
}

bool RemoteBlock::StandsIn(const absl::Status& local_error) {
  if (absl::IsNotFound(local_error)) {
    is_local_ = false;
    return true;
  }
  if (!is_uploaded()) return false;
  if (!has_damaged_file_.exchange(true)) {
    access_.damaged_copies.Add();
    Log(LogLevel::kWarn, "a part of a local block cannot be read; the bucket's copy stands in",
        {{"err", local_error}});
  }
  return true;
}

void RemoteBlock::Forget(PageRef range) {
  access_.damaged_copies.Add();
  access_.cache.Forget(name_, range);
}

void RemoteBlock::ReportDamage(const absl::Status& damage) {
  if (health_.exchange(Health::kDamaged) == Health::kDamaged) return;
  Log(LogLevel::kError, "a block in the bucket is damaged",
      {{"bucket", access_.bucket.name()}, {"key", BlockKey(name_)}, {"err", damage}});
}

}  // namespace millrace::db
