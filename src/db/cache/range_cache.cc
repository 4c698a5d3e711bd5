#include "db/cache/range_cache.h"

#include <algorithm>
#include <chrono>

#include <absl/strings/numbers.h>

#include "base/text.h"
#include "io/files.h"

namespace millrace::db {
namespace {

// Bounds the memory of the index, and the time that a start takes to list it.
constexpr size_t kMaxCachedRanges = 100'000;

uint64_t EndOfRange(RangeCache::Range range) { return range.offset + range.size; }

// Takes ".NUMBER" off the end of `name`.
bool TakeLastNumber(std::string& name, uint64_t& number) {
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos || !absl::SimpleAtoi(name.substr(dot + 1), &number)) return false;
  name.resize(dot);
  return true;
}

}  // namespace

std::string RangeCache::PathOf(const Entry& entry) const {
  return io::JoinPath(dir_, Cat(entry.block, ".", entry.range.offset, ".", entry.serial));
}

absl::Status RangeCache::Load(absl::FunctionRef<bool(std::string_view block)> is_wanted) {
  MR_ASSIGN(const std::vector<io::DirEntry> files, io::ListIfPresent(fs_, dir_));
  std::vector<Entry> found;
  for (const io::DirEntry& file : files) {
    Entry entry = {file.name, {.size = file.size}};
    if (TakeLastNumber(entry.block, entry.serial) &&
        TakeLastNumber(entry.block, entry.range.offset))
      found.push_back(std::move(entry));
  }
  std::ranges::sort(found, {}, &Entry::serial);
  Entries removed;
  for (Entry& entry : found) {
    if (EndOfRange(entry.range) <= entry.range.offset || !is_wanted(entry.block)) {
      removed.push_back(std::move(entry));
      continue;
    }
    const MutexLock lock(mutex_);
    for (const Slot older : Overlapping(entry.block, entry.range)) Remove(older, removed);
    last_serial_ = entry.serial;
    Add(on_disk_, std::move(entry));
  }
  RemoveFiles(removed);
  return absl::OkStatus();
}

void RangeCache::SetDiskLimit(uint64_t bytes) {
  Entries removed;
  {
    const MutexLock lock(mutex_);
    disk_limit_ = bytes;
    Trim(removed);
  }
  RemoveFiles(removed);
}

uint64_t RangeCache::memory_bytes() const {
  const MutexLock lock(mutex_);
  return in_memory_.bytes;
}

uint64_t RangeCache::disk_bytes() const {
  const MutexLock lock(mutex_);
  return on_disk_.bytes;
}

uint64_t RangeCache::capacity() const {
  const MutexLock lock(mutex_);
  return std::max(disk_limit_, memory_bytes_);
}

std::vector<RangeCache::Slot> RangeCache::Overlapping(std::string_view block, Range range) const {
  std::vector<Slot> found;
  const auto slots = blocks_.find(block);
  if (slots == blocks_.end()) return found;
  for (auto at = slots->second.upper_bound(range.offset);
       at != slots->second.end() && at->second.entry->range.offset < EndOfRange(range); ++at) {
    found.push_back(at->second);
  }
  return found;
}

std::vector<RangeCache::Slot> RangeCache::Use(std::string_view block, Range range) {
  std::vector<Slot> slots = Overlapping(block, range);
  uint64_t next = range.offset;
  for (const auto& [queue, entry] : slots) {
    if (queue == &claimed_ || entry->range.offset > next) return {};
    queue->entries.splice(queue->entries.begin(), queue->entries, entry);
    next = EndOfRange(entry->range);
  }
  if (next < EndOfRange(range)) return {};
  return slots;
}

bool RangeCache::Has(std::string_view block, Range range) {
  const MutexLock lock(mutex_);
  return !Use(block, range).empty();
}

bool RangeCache::Read(std::string_view block, uint64_t offset, std::span<char> out) {
  std::vector<Entry> parts;
  {
    const MutexLock lock(mutex_);
    for (const Slot slot : Use(block, {offset, out.size()})) parts.push_back(*slot.entry);
  }
  for (const Entry& part : parts) {
    const std::span<char> piece = out.first(std::min(out.size(), EndOfRange(part.range) - offset));
    if (part.bytes != nullptr) {
      part.bytes->copy(piece.data(), piece.size(), offset - part.range.offset);
    } else if (const auto file = fs_.OpenForReading(PathOf(part));
               !file.ok() || !(*file)->Read(offset - part.range.offset, piece).ok()) {
      Forget(block, part.range);
      return false;
    }
    out = out.subspan(piece.size());
    offset += piece.size();
  }
  return out.empty();
}

std::vector<RangeCache::Range> RangeCache::Claim(std::string_view block, Range range,
                                                 uint64_t max_bytes) {
  std::vector<Range> pieces;
  uint64_t next = range.offset;
  const auto take_until = [&](uint64_t end) {
    for (; next < end; next += pieces.back().size)
      pieces.push_back({next, std::min(end - next, max_bytes)});
  };
  const MutexLock lock(mutex_);
  for (const Slot slot : Overlapping(block, range)) {
    take_until(slot.entry->range.offset);
    next = EndOfRange(slot.entry->range);
  }
  take_until(EndOfRange(range));
  for (const Range piece : pieces) Add(claimed_, {std::string(block), piece});
  return pieces;
}

bool RangeCache::WriteFile(const Entry& entry, std::string_view bytes) const {
  const std::string path = PathOf(entry);
  auto file = fs_.Create(path);
  // An operator may remove the cache at any time.
  if (absl::IsNotFound(file.status()) && fs_.MakeDir(dir_).ok()) file = fs_.Create(path);
  if (file.ok() && (*file)->Write(0, bytes).ok()) return true;
  fs_.Remove(path).IgnoreError();
  return false;
}

void RangeCache::Fill(std::string_view block, uint64_t offset, std::string bytes) {
  Entry entry = {std::string(block), {offset, bytes.size()}};
  bool has_room = false;
  {
    const MutexLock lock(mutex_);
    entry.serial = ++last_serial_;
    has_room = disk_limit_ >= memory_bytes_;
  }
  if (!has_room || !WriteFile(entry, bytes))
    entry.bytes = std::make_shared<const std::string>(std::move(bytes));
  Entries removed;
  {
    const MutexLock lock(mutex_);
    Remove(Overlapping(block, entry.range).front(), removed);
    Queue& queue = entry.bytes == nullptr ? on_disk_ : in_memory_;
    Add(queue, std::move(entry));
    Trim(removed);
  }
  settled_.NotifyAll();
  RemoveFiles(removed);
}

void RangeCache::Release(std::string_view block, uint64_t offset) {
  Entries removed;
  const MutexLock lock(mutex_);
  Remove(Overlapping(block, {offset, 1}).front(), removed);
  settled_.NotifyAll();
}

absl::Status RangeCache::Await(std::string_view block, Range range,
                               const objstore::CallContext& context) {
  const MutexLock lock(mutex_);
  const Queue* const claimed = &claimed_;
  while (std::ranges::count(Overlapping(block, range), claimed, &Slot::queue) > 0) {
    MR_TRY(context.Check());
    settled_.WaitUntil(mutex_, std::chrono::steady_clock::now() + std::chrono::milliseconds(20));
  }
  return absl::OkStatus();
}

void RangeCache::Forget(std::string_view block, Range range) {
  Entries removed;
  {
    const MutexLock lock(mutex_);
    for (const Slot slot : Overlapping(block, range)) {
      if (slot.queue != &claimed_) Remove(slot, removed);
    }
  }
  RemoveFiles(removed);
}

void RangeCache::Add(Queue& queue, Entry entry) {
  queue.bytes += entry.range.size;
  const Entry& added = queue.entries.emplace_front(std::move(entry));
  blocks_[added.block].emplace(EndOfRange(added.range), Slot{&queue, queue.entries.begin()});
}

void RangeCache::Remove(Slot slot, Entries& removed) {
  const auto slots = blocks_.find(slot.entry->block);
  slots->second.erase(EndOfRange(slot.entry->range));
  if (slots->second.empty()) blocks_.erase(slots);
  slot.queue->bytes -= slot.entry->range.size;
  if (slot.queue == &claimed_) return void(claimed_.entries.erase(slot.entry));
  removed.splice(removed.end(), slot.queue->entries, slot.entry);
}

void RangeCache::Trim(Entries& removed) {
  for (Queue* queue : {&on_disk_, &in_memory_}) {
    const uint64_t limit = queue == &on_disk_ ? disk_limit_ : memory_bytes_;
    while (queue->bytes > limit || queue->entries.size() > kMaxCachedRanges)
      Remove({queue, std::prev(queue->entries.end())}, removed);
  }
}

// A file that stays is taken up or removed by the next start.
void RangeCache::RemoveFiles(const Entries& removed) const {
  for (const Entry& entry : removed) {
    if (entry.bytes == nullptr) fs_.Remove(PathOf(entry)).IgnoreError();
  }
}

}  // namespace millrace::db
