#include "shipping/backlog.h"

#include <algorithm>

namespace millrace::shipping {
namespace {

// Only blocks that are copied from a peer lower it.
int64_t LowestRank(const db::Manifest& manifest) {
  return manifest.blocks.empty() ? 0 : std::min<int64_t>(manifest.blocks.front().rank.front(), 0);
}

}  // namespace

void Backlog::Resume(const Point& point, int64_t time_ms, db::Manifest manifest) {
  const MutexLock lock(mutex_);
  lowest_rank_ = LowestRank(manifest);
  peer_deletes_ = manifest.peer_deletes;
  base_ = std::move(manifest);
  shipped_ = point.runs;
  shipped_end_ = point.end;
  resumed_ms_ = time_ms;
}

RecordPosition Backlog::Next(db::Generation generation) const {
  return {generation, generation == last_.generation ? last_.count + 1 : 1};
}

void Backlog::NoteChange() {
  if (!changed_ms_) changed_ms_ = clock_.NowMs();
}

void Backlog::MarkSynced() {
  synced_ = last_;
  synced_bytes_ = waiting_.empty() ? 0 : waiting_.back().run->packed.size();
}

void Backlog::DropThrough(db::Generation generation) {
  dropped_through_ = std::max(dropped_through_, generation);
  waiting_.clear();
  waiting_bytes_ = 0;
}

void Backlog::Append(db::Generation generation, std::string_view record) {
  NoteChange();
  const RecordPosition before = std::exchange(last_, Next(generation));
  if (generation <= dropped_through_) return;
  if (waiting_bytes_ + record.size() > options_.max_backlog_bytes) return DropThrough(generation);
  if (waiting_.empty() || waiting_.back().is_taken || generation != before.generation ||
      waiting_.back().run->packed.size() >= run_bytes()) {
    waiting_.push_back({std::make_shared<RecordRun>(RecordRun{.after = before})});
  }
  RecordRun& run = *waiting_.back().run;
  waiting_bytes_ -= run.packed.size();
  run.Add(clock_.NowMs(), record);
  run.last = last_;
  waiting_bytes_ += run.packed.size();
}

void Backlog::Replayed(db::Generation generation, std::string_view record) {
  const MutexLock lock(mutex_);
  if (Next(generation) > shipped_end_) return Append(generation, record);
  last_ = Next(generation);
  replayed_shipped_end_ = last_ == shipped_end_;
}

bool Backlog::SkipReplayed(RecordPosition end) {
  const MutexLock lock(mutex_);
  if (end > shipped_end_) return false;
  last_ = end;
  replayed_shipped_end_ = last_ == shipped_end_;
  return true;
}

void Backlog::Opened(const db::Manifest& manifest, const std::string& store_id) {
  {
    const MutexLock lock(mutex_);
    const bool has_flushed_all = manifest.first_generation > shipped_end_.generation;
    // After a repair, the directory may not follow from its last point.
    if (base_ && (manifest.first_generation < base_->first_generation ||
                  manifest.last_tombstone < base_->last_tombstone ||
                  !(has_flushed_all || replayed_shipped_end_))) {
      base_.reset();
      shipped_.clear();
      shipped_end_ = {};
      DropThrough(last_.generation);
    }
    if (has_flushed_all)
      dropped_through_ = std::max(dropped_through_, manifest.first_generation - 1);
    MarkSynced();
  }
  Committed(manifest, manifest.tombstones);
  const MutexLock lock(mutex_);
  store_id_ = store_id;
  is_open_ = is_urgent_ = true;
  if (HasGap()) NoteChange();
  // What waits is from before this start, so a restart must not hide its age.
  if (changed_ms_ && resumed_ms_) changed_ms_ = resumed_ms_;
}

void Backlog::Logged(db::Generation generation, std::string_view record, bool is_synced) {
  const MutexLock lock(mutex_);
  if (!is_synced && last_ == synced_) unsynced_ms_ = clock_.NowMs();
  Append(generation, record);
  if (is_synced) MarkSynced();
  if (waiting_bytes_ >= run_bytes() && !std::exchange(is_urgent_, true)) options_.on_ship_due();
}

void Backlog::Synced() {
  const MutexLock lock(mutex_);
  MarkSynced();
}

void Backlog::Committed(const db::Manifest& manifest, std::span<const db::Tombstone> added) {
  const MutexLock lock(mutex_);
  ++commits_;
  const int64_t rank_before = std::exchange(lowest_rank_, LowestRank(manifest));
  if (lowest_rank_ < rank_before) copies_.push_back({commits_, clock_.NowMs()});
  first_generation_ = manifest.first_generation;
  last_tombstone_ = manifest.last_tombstone;
  retention_ = manifest.retention;
  if (const auto before = std::exchange(peer_deletes_, manifest.peer_deletes);
      before != peer_deletes_ && !(before && peer_deletes_ && *before == *peer_deletes_)) {
    NoteChange();
    is_urgent_ = true;
  }
  for (const db::Tombstone& tombstone : added) {
    if (base_ && tombstone.id <= base_->last_tombstone) continue;
    tombstones_.push_back(tombstone);
    NoteChange();
    is_urgent_ = true;
  }
}

// A tombstone is missing if it was applied and dropped before this start.
bool Backlog::HasGap() const {
  return !is_open_ || !base_ || base_->first_generation <= dropped_through_ ||
         base_->last_tombstone + tombstones_.size() < last_tombstone_;
}

void Backlog::SetBase(db::Manifest manifest, uint64_t commits) {
  const MutexLock lock(mutex_);
  const bool had_gap = HasGap();
  for (; !copies_.empty() && copies_.front().commit <= commits; copies_.pop_front())
    changed_ms_ = std::min(changed_ms_.value_or(kMaxTime), copies_.front().time_ms);
  std::erase_if(tombstones_,
                [&](const db::Tombstone& one) { return one.id <= manifest.last_tombstone; });
  std::erase_if(shipped_, [&](const RunReference& run) {
    return run.generation < manifest.first_generation;
  });
  // Both speak of local files.
  manifest.replay_from = {};
  manifest.obsolete_blocks.clear();
  base_ = std::move(manifest);
  if (!had_gap || HasGap()) return;
  is_urgent_ = true;
  options_.on_ship_due();
}

void Backlog::SplitOffUnsynced() {
  const auto mixed = std::ranges::find_if(
      waiting_, [synced = synced_](const Waiting& one) { return one.run->last > synced; });
  if (mixed == waiting_.end() || mixed->run->after >= synced_) return;
  RecordRun& run = *mixed->run;
  auto rest = std::make_shared<RecordRun>(RecordRun{synced_, run.last});
  rest->packed.append(run.packed.view().substr(synced_bytes_));
  run.packed.resize(synced_bytes_);
  run.last = synced_;
  waiting_.insert(mixed + 1, Waiting{std::move(rest)});
}

Shipment Backlog::Take() {
  const MutexLock lock(mutex_);
  Shipment shipment = {clock_.NowMs(), store_id_};
  if (!is_open_) return shipment;
  SplitOffUnsynced();
  for (Waiting& waiting : waiting_) {
    if (waiting.run->last > synced_) break;
    waiting.is_taken = true;
    shipment.runs.push_back(waiting.run);
  }
  is_urgent_ = false;
  if (!taken_ms_) taken_ms_ = changed_ms_;
  changed_ms_ = last_ > synced_ ? std::optional(unsynced_ms_) : std::nullopt;
  if (!base_ || HasGap()) return shipment;

  db::Manifest& manifest = shipment.manifest.emplace(*base_);
  manifest.tombstones.insert(manifest.tombstones.end(), tombstones_.begin(), tombstones_.end());
  manifest.last_tombstone += tombstones_.size();
  manifest.retention = retention_;
  manifest.peer_deletes = peer_deletes_;
  shipment.shipped = shipped_;
  shipment.end = shipped_end_;
  return shipment;
}

void Backlog::NoteShipped(const RecordRun& run, const EntryId& entry) {
  const MutexLock lock(mutex_);
  shipped_end_ = run.last;
  if (!base_ || run.last.generation >= base_->first_generation)
    shipped_.push_back({entry, run.last.generation, run.packed.size()});
  if (waiting_.empty() || waiting_.front().run.get() != &run) return;  // It was dropped meanwhile.
  waiting_bytes_ -= run.packed.size();
  waiting_.pop_front();
}

void Backlog::NotePoint() {
  const MutexLock lock(mutex_);
  taken_ms_.reset();
}

Backlog::Progress Backlog::progress() const {
  const MutexLock lock(mutex_);
  std::optional<int64_t> since_ms = taken_ms_ ? taken_ms_ : changed_ms_;
  if (!copies_.empty()) since_ms = std::min(since_ms.value_or(kMaxTime), copies_.front().time_ms);
  return {.lag_ms = since_ms ? std::max<int64_t>(clock_.NowMs() - *since_ms, 0) : 0,
          .is_behind = since_ms.has_value(),
          .has_gap = HasGap(),
          .needs_flush = is_open_ && dropped_through_ >= first_generation_,
          .has_copies = !copies_.empty(),
          .is_urgent = is_urgent_,
          .commits = commits_};
}

}  // namespace millrace::shipping
