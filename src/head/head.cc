#include "head/head.h"

#include <optional>

#include "base/machine.h"
#include "base/text.h"
#include "index/label_batch.h"
#include "index/search.h"
#include "model/serialization.h"
#include "storage/deletions.h"
#include "storage/lookup.h"

namespace millrace::head {
namespace {

// Adds this thread's CPU time, from now to its end, to a total.
class SerialTimer {
 public:
  explicit SerialTimer(std::atomic<int64_t>& total_ns) : total_ns_(total_ns) {}
  SerialTimer(const SerialTimer&) = delete;
  ~SerialTimer() { total_ns_ += (ThreadCpuTime() - began_).count(); }

 private:
  std::atomic<int64_t>& total_ns_;
  const std::chrono::nanoseconds began_ = ThreadCpuTime();
};

}  // namespace

size_t Head::FindSeries(std::span<const Fingerprint> keys, std::span<SeriesId> ids,
                        RulesEpoch epoch) const {
  const ReaderLock lock(keys_lock_);
  size_t misses = keys_.Find(keys, ids);
  if (epoch == kNoEpoch) return misses;
  misses = 0;
  const size_t with_epoch = epochs_.size();
  for (SeriesId& id : ids) {
    if (id < with_epoch && epochs_[id] == epoch) [[likely]]
      continue;
    id = kNoSeries;
    ++misses;
  }
  return misses;
}

// Labels are compared, hashed and looked up by all writers at once. They take turns only to add new
// labels, and to give the series their ids and postings.
bool Head::InternSeries(std::span<const NewSeries> series, bool is_backfill) {
  index::LabelBatch labels;
  for (const NewSeries& one : series) labels.Add(one.labels);
  const bool has_labels = [&] {
    const ReaderLock lock(index_lock_);
    return labels.Find(index_.labels());
  }();
  if (!has_labels) {
    const WriterLock lock(index_lock_);
    const SerialTimer timer(serial_ns_);
    if (sealed_) return false;
    labels.Intern(index_.mutable_labels());
  }
  index::SeriesIndex::Staged staged;
  labels.ForEachSeries([&](std::span<const index::LabelId> ids) { staged.Add(ids); });

  const WriterLock lock(index_lock_);
  const SerialTimer timer(serial_ns_);
  if (sealed_) return false;
  const SeriesId known = index_.size();
  auto next = series.begin();
  index_.InternStaged(staged, [&](SeriesId id) { *next++->id = id; });
  if (is_backfill) backfill_series_ += index_.size() - known;
  return true;
}

// Writes to known series wait only for the keys.
bool Head::AddSeries(std::span<const NewSeries> series, RulesEpoch epoch, bool is_backfill) {
  if (!InternSeries(series, is_backfill)) return false;
  const WriterLock lock(keys_lock_);
  const SerialTimer timer(serial_ns_);
  if (sealed_) return false;
  for (const NewSeries& one : series) keys_.Prefetch(one.key);
  for (const NewSeries& one : series) {
    // Another writer, or an earlier entry of this batch, may have added the key.
    if (keys_.Find(one.key) == kNoSeries) keys_.Add(one.key, *one.id);
  }
  if (!is_backfill && epoch != kNoEpoch) {
    epochs_.GrowTo(index_.size());
    for (const NewSeries& one : series) epochs_[*one.id] = epoch;
  }
  return true;
}

// A block's writer builds an index of its own, and a bounded table of the times that it has seen.
// Metadata is copied a few times over.
size_t Head::flush_bytes() const {
  constexpr size_t kBufferBytes = 2 << 20;
  constexpr size_t kMaxTimeTableBytes = 64 << 20;
  constexpr size_t kBytesPerLabelName = 160;
  return kBufferBytes + index_.bytes() / 4 * 5 + index_.labels().name_count() * kBytesPerLabelName +
         std::min(store_.bytes() / 2, kMaxTimeTableBytes) + 4 * metadata_bytes_;
}

void Head::KeepNewMetadata(std::vector<std::string_view>& packed) const {
  const MutexLock lock(metadata_mutex_);
  std::erase_if(packed, [this](std::string_view entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                            metadata_mutex_) { return metadata_.contains(ToAbsl(entry)); });
}

uint64_t Head::Apply(const storage::SampleRows& rows,
                     std::span<const std::string_view> packed_metadata, Timestamp late_before) {
  const uint64_t late = store_.Append(rows, index_.size(), late_before);
  if (!packed_metadata.empty()) AddMetadata(packed_metadata);
  return late;
}

void Head::ApplyByLane(std::span<LanedRows> writes,
                       std::span<const std::string_view> packed_metadata, Timestamp late_before,
                       ParallelRunner run) {
  store_.AppendByLane(writes, index_.size(), late_before, run);
  if (!packed_metadata.empty()) AddMetadata(packed_metadata);
}

void Head::AddMetadata(std::span<const std::string_view> packed_metadata) {
  const MutexLock lock(metadata_mutex_);
  for (const std::string_view entry : packed_metadata) {
    if (metadata_.emplace(entry).second) metadata_bytes_ += sizeof(std::string) + entry.size();
  }
}

void Head::Seal() {
  store_.Seal();
  sealed_ = true;
  {
    const WriterLock lock(index_lock_);
    index_.Seal();
  }
  const WriterLock lock(keys_lock_);
  keys_.Clear();
  epochs_.Reset();
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Head::Select(
    std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context) const {
  return std::make_shared<HeadSnapshot>(shared_from_this())->Select(selector, range, context);
}

absl::StatusOr<std::vector<std::string>> Head::LookUpLabels(
    const storage::LabelLookup& lookup, const storage::ReadContext& context) const {
  return LookUpUndeletedLabels(lookup, {}, context);
}

absl::StatusOr<std::vector<std::string>> Head::LookUpUndeletedLabels(
    const storage::LabelLookup& lookup, std::span<const storage::LookupDeletion> deletions,
    const storage::ReadContext& context) const {
  constexpr size_t kTestsBetweenChecks = 1024;
  const storage::DeletionIndex deleted = storage::IndexOfDeletions(deletions);
  std::optional<HeadSnapshot> snapshot;
  Buffer<SeriesId> one;
  size_t tests = 0;
  const auto counts = [&](SeriesId series) -> absl::StatusOr<bool> {
    if (deletions.empty()) return true;
    if (++tests % kTestsBetweenChecks == 0) MR_TRY(context.Check());
    one.assign(1, series);
    store_.KeepNear(deleted.bounds(), one);
    if (one.empty()) return true;
    if (!snapshot) snapshot.emplace(shared_from_this());
    const auto iter = snapshot->NewIterator(one, storage::WithMargin(lookup.range), context);
    MR_TRY(iter->Seek(0));
    return storage::SurvivesDeletions(deleted, lookup.range, snapshot->samples().range(), *iter);
  };
  MR_ASSIGN(std::vector<std::string_view> texts,
            index::FindLabelTexts(
                index_, lookup.values_of, lookup.selector,
                [&](Buffer<SeriesId>& found) { store_.KeepNear(lookup.range, found); }, counts,
                [&] { return context.Check(); }));
  return storage::FirstInOrder(std::move(texts), lookup.limit, context);
}

absl::StatusOr<std::vector<MetricMetadata>> Head::ReadMetadata(
    const storage::ReadContext& context) const {
  MR_TRY(context.Check());
  MemoryReservation reservation(context.memory);
  std::vector<MetricMetadata> all;
  {
    const MutexLock lock(metadata_mutex_);
    MR_TRY(reservation.Grow(metadata_bytes_ + metadata_.size() * sizeof(MetricMetadata)));
    all.reserve(metadata_.size());
    for (const std::string& entry : metadata_) {
      ByteReader in(entry);
      all.push_back(UnpackMetadata(in));
    }
  }
  std::ranges::sort(all);
  return all;
}

}  // namespace millrace::head
