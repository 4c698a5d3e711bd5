// A tombstone takes all that a database holds, but another node's delete must spare what was
// written here after it. So that is first set aside in files, and put back after the tombstone:
//
//   1. journal the delete as pending
//   2. copy what it spares to spared/
//   3. delete from the samples, and from the records
//   4. merge spared/ back, and remove it
//   5. journal the delete as applied, and list it in the manifest
//
// After a crash or an error, step 4 runs first, and then all steps again.

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "db/catalog/stray_blocks.h"
#include "io/sealed_file.h"
#include "peers/protocol/page_codec.h"
#include "peers/store/erased_deletes.h"
#include "peers/store/replica.h"

namespace millrace::peers {
namespace {

constexpr std::string_view kSparedDir = "spared";
constexpr io::FileFormat kSparedFormat = {"MRPS", 1};

// Calls `visit` with an iterator at each series of the delete. It may meet one twice.
absl::Status ForEachSeriesOf(const DeleteRecord& record, std::span<const Selector> scope,
                             const db::ReadView& view, TimeRange range,
                             const storage::ReadContext& context,
                             absl::FunctionRef<absl::Status(storage::SeriesIterator&)> visit) {
  for (const Selector& selector : scope) {
    MR_ASSIGN(const auto list, view.SelectStored(selector, range, context));
    const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
    for (size_t index = 0; index < list->size(); ++index) {
      MR_TRY(iter->Seek(index));
      if (record.AppliesTo(iter->labels())) MR_TRY(visit(*iter));
    }
  }
  return absl::OkStatus();
}

// Damage or a lack of memory must not stop a delete. The hashes matter only after a restore.
void AddSeriesMet(const db::ReadView& view, const storage::ReadContext& context,
                  DeleteRecord& record) {
  if (record.selectors.empty()) return;
  std::vector<uint64_t> met = record.series;
  const absl::Status listed = ForEachSeriesOf(record, record.selectors, view, record.range, context,
                                              [&met](storage::SeriesIterator& iter) {
                                                met.push_back(HashLabels(iter.labels()));
                                                return absl::OkStatus();
                                              });
  if (!listed.ok()) {
    Log(LogLevel::kWarn,
        "a delete's series cannot be listed, so a restored backup may bring them back",
        {{"err", listed}});
  }
  std::ranges::sort(met);
  met.erase(std::unique(met.begin(), met.end()), met.end());
  record.series = std::move(met);
}

struct RecordSurvey {
  Timestamp reach = kMinTime;  // The delete takes no sample after it.
  Timestamp first_spared = kMaxTime;
};

absl::StatusOr<RecordSurvey> SurveyRecords(const DeleteRecord& record,
                                           std::span<const Selector> scope,
                                           const PinnedStore& store, TimeRange range,
                                           const storage::ReadContext& context) {
  RecordSurvey survey = {record.time};
  SeriesWriteTimes times;
  MR_TRY(ForEachSeriesOf(record, scope, *store.records, range, context,
                         [&](storage::SeriesIterator& iter) {
                           MR_TRY(times.Read(iter, store.now_ms));
                           times.ForEach([&](Timestamp time, Timestamp written) {
                             if (written <= record.time)
                               survey.reach = std::max(survey.reach, time);
                             if (written > record.time)
                               survey.first_spared = std::min(survey.first_spared, time);
                           });
                           return absl::OkStatus();
                         }));
  return survey;
}

}  // namespace

absl::Status Replica::Delete(std::vector<Selector> selectors, TimeRange range) {
  if (selectors.empty() || range.empty()) return absl::OkStatus();
  DeleteRecord record = {.range = range, .selectors = std::move(selectors)};
  MR_TRY(DeleteForClient(record, peers_.read_latest_clock()));
  options_.on_repair_due();
  if (options_.fault == PlantedFault::kDeleteUnannounced) return absl::OkStatus();
  return peers_.announce_delete(record);
}

absl::Status Replica::DeleteForClient(DeleteRecord& record, Timestamp latest_clock) {
  const MutexLock lock(change_mutex_);
  MR_TRY(delete_refusal_);
  MR_TRY(PutSparedBack(/*is_held=*/false));
  record.id = random_();
  AddSeriesMet(*AsView(db_.PinWithExpired()), context(), record);
  times_->Witness(SaturatingAdd(latest_clock, -1));
  record.time = times_->Now();
  times_->Witness(record.time);
  times_->EndLiveSamplesAt(record.time);
  MR_TRY(journal_.Save(record, /*is_applied=*/false));
  // The records go first, so that a write which comes meanwhile cannot keep a sample but lose its.
  MR_TRY(records().Delete(record.selectors, record.range));
  MR_TRY(store_.DeleteHere(record.selectors, record.range));
  CountLoss();
  MR_TRY(journal_.Save(record, /*is_applied=*/true));
  return UpdateManifest();
}

absl::Status Replica::UpdateManifest() {
  const uint64_t changes = journal_.changes();
  if (changes_in_manifest_ == changes || options_.fault == PlantedFault::kDeletesLeftBehind)
    return absl::OkStatus();
  MR_TRY(store_.SetPeerDeletes(journal_.Describe(options_.hashes_in_manifest)));
  changes_in_manifest_ = changes;
  return absl::OkStatus();
}

absl::Status Replica::BeforeCleanTombstones() {
  MR_TRY(peers_.fetch_deletes());
  MR_TRY(FinishDeletes());
  // Once the peers have made up for a damaged block, all that it adds is what has been deleted.
  if (is_incomplete_ || journal_.entries().empty()) return absl::OkStatus();
  MR_ASSIGN(const auto copies, db::ListUntouchedCopies(fs(), data_dir_));
  for (const std::string& copy : copies) {
    if (copy.starts_with(io::JoinPath(data_dir_, db::kRepairDirPrefix)) &&
        copy.ends_with(db::kMendedDirSuffix))
      MR_TRY(io::RemoveTree(fs(), copy));
  }
  return absl::OkStatus();
}

absl::Status Replica::CleanTombstones(const storage::ReadContext& context) {
  // A damaged block of the records has labels, and nothing that an operator could want back.
  MR_ASSIGN(const auto copies, db::ListUntouchedCopies(fs(), io::JoinPath(dir_, "written")));
  for (const std::string& copy : copies) MR_TRY(io::RemoveTree(fs(), copy));
  MR_TRY(records().CleanTombstones(context));
  if (const size_t count = journal_.CountUnconfirmed(); count > 0) {
    Log(LogLevel::kWarn,
        "the selectors of deletes stay on disk until every peer has confirmed them; they are then "
        "erased",
        {{"deletes", count}, {"path", io::JoinPath(dir_, kJournalDir)}});
    options_.on_repair_due();
  }
  return absl::OkStatus();
}

void Replica::RefuseDeletes(absl::Status why) {
  const MutexLock lock(change_mutex_);
  delete_refusal_ = std::move(why);
}

absl::Status Replica::ApplyDeletes(std::vector<DeleteRecord> records) {
  using enum DeleteRecord::Listing;
  const MutexLock lock(change_mutex_);
  const auto known = journal_.entries();
  for (DeleteRecord& record : records) {
    // It was made under a clock that was ahead, and must not take what is yet to be written.
    if (const int64_t now_ms = clock().NowMs(); record.time > now_ms + kMaxClockSkewMs)
      record.time = now_ms;
    bool is_applied = false;
    if (const auto mine = known.find(record.id); mine != known.end()) {
      if (mine->second.record->listing == kWhole || record.listing != kWhole) continue;
      is_applied = mine->second.is_applied && mine->second.record->listing == kLeftBehind;
      std::vector<uint64_t> met;
      std::ranges::set_union(record.series, mine->second.record->series, std::back_inserter(met));
      record.series = std::move(met);
    } else if (record.listing != kWhole) {
      record.listing = kNeverHad;
    }
    MR_TRY(journal_.Save(record, is_applied));
  }
  return ApplyPending();
}

absl::Status Replica::FinishDeletes() {
  const MutexLock lock(change_mutex_);
  return ApplyPending();
}

absl::Status Replica::ApplyPending() {
  std::vector<DeleteRecord> pending;
  for (const auto& [id, entry] : journal_.entries()) {
    if (entry.is_applied) continue;
    pending.push_back(*entry.record);
    times_->Witness(entry.record->time);
    times_->EndLiveSamplesAt(entry.record->time);
  }
  if (pending.empty()) return UpdateManifest();
  MR_TRY(PutSparedBack(/*is_held=*/false));
  // A series that clients add after this has only samples that the deletes spare.
  MR_ASSIGN(auto metrics, FindMetricsOfHashes(pending, PinWithExpired(), context()));
  for (const DeleteRecord& record : pending)
    MR_TRY(Apply(record, record.selectors.empty() ? metrics[record.id] : record.selectors));
  return UpdateManifest();
}

absl::Status Replica::Apply(DeleteRecord record, std::span<const Selector> scope) {
  if (scope.empty()) return journal_.Save(record, /*is_applied=*/true);
  const size_t listed = record.series.size();
  AddSeriesMet(*AsView(db_.PinWithExpired()), context(), record);
  if (record.series.size() > listed) MR_TRY(journal_.Save(record, /*is_applied=*/false));

  // Later samples were written later, unless a record says otherwise. So live writes need not wait.
  TimeRange range = record.range;
  if (range.max > record.time) {
    const TimeRange later = range.Intersect({.min = record.time + 1});
    MR_ASSIGN(const RecordSurvey survey,
              SurveyRecords(record, scope, PinWithExpired(), later, context()));
    range.max = std::min(range.max, survey.reach);
  }
  if (!range.empty()) {
    const WriteGate::Hold hold(gate_, range);
    if (options_.fault != PlantedFault::kDeleteSparesNothing)
      MR_TRY(SetSparedAside(record, scope, range));
    for (db::Db* const db : {&db_, &records()}) {
      std::vector<Selector> selectors = record.selectors;
      if (selectors.empty()) {
        MR_ASSIGN(selectors, SelectorsOfHashes(record, scope, *AsView(db->PinWithExpired()), range,
                                               context()));
        // A restored store has no times of writing, so this may take what the peers have spared.
        if (!selectors.empty()) MR_TRY(SetIncomplete(true));
      }
      if (!selectors.empty())
        MR_TRY(db::ReplicaStore::Of(*db).DeleteHere(std::move(selectors), range));
      CountLoss();
    }
    MR_TRY(PutSparedBack(/*is_held=*/true));
  }
  return journal_.Save(record, /*is_applied=*/true);
}

absl::Status Replica::SetSparedAside(const DeleteRecord& record, std::span<const Selector> scope,
                                     TimeRange range) {
  const PinnedStore store = PinWithExpired();
  MR_ASSIGN(const RecordSurvey survey, SurveyRecords(record, scope, store, range, context()));
  range.min = std::max(range.min, std::min(survey.first_spared, SaturatingAdd(record.time, 1)));
  if (range.empty()) return absl::OkStatus();

  const std::string dir = io::JoinPath(dir_, kSparedDir);
  Page page;
  size_t files = 0;
  size_t room = options_.page_samples;
  const auto save = [&] {
    room = options_.page_samples;
    if (page.empty()) return absl::OkStatus();
    ByteBuffer bytes;
    PutPage(std::exchange(page, {}), bytes);
    MR_TRY(io::MakeDirs(fs(), dir));
    return io::WriteSealed(fs(), dir, Cat(files++), kSparedFormat, bytes.view());
  };
  for (const Selector& selector : scope) {
    MR_ASSIGN(SeriesScan scan, SeriesScan::Open(store, selector, range, context()));
    TimeRange left;
    for (size_t index = 0; index < scan.size();) {
      MR_TRY(scan.Seek(index));
      SeriesData series;
      bool is_whole = true;
      if (record.AppliesTo(scan.labels())) {
        MR_ASSIGN(is_whole, scan.Read(left, room, series));
      }
      left.min = is_whole ? kMinTime : series.samples.back().time + 1;
      index += is_whole;
      series.Filter([&record](Timestamp, Timestamp written) { return written > record.time; });
      if (!series.empty()) page.push_back(std::move(series));
      if (room == 0) MR_TRY(save());
    }
    MR_TRY(save());
  }
  return absl::OkStatus();
}

absl::Status Replica::PutSparedBack(bool is_held) {
  const std::string dir = io::JoinPath(dir_, kSparedDir);
  MR_ASSIGN(const std::vector<io::DirEntry> files, io::ListIfPresent(fs(), dir));
  for (const io::DirEntry& file : files) {
    if (file.name.ends_with(".tmp")) continue;
    const std::string path = io::JoinPath(dir, file.name);
    const absl::StatusOr<std::string> contents = io::ReadSealed(fs(), path, kSparedFormat);
    if (!absl::IsDataLoss(contents.status())) MR_TRY(contents.status());
    ByteReader in(contents.ok() ? std::string_view(*contents) : std::string_view());
    const Page page = ReadPage(in);
    if (!in.ok()) {
      Log(LogLevel::kError, "samples that a delete had spared are damaged", {{"path", path}});
      continue;
    }
    TimeRange range = TimeRange::Empty();
    for (const SeriesData& series : page) range.Extend(series.range());
    std::optional<WriteGate::Hold> hold;
    if (!is_held) hold.emplace(gate_, range);
    MR_TRY(MergeHeld(page, range).status());
  }
  // The WAL's last second may not be synced yet.
  if (!files.empty() && !syncs_each_write_) {
    MR_TRY(db_.Flush());
    MR_TRY(records().Flush());
  }
  for (const io::DirEntry& file : files) MR_TRY(fs().Remove(io::JoinPath(dir, file.name)));
  // A file that came back after a power loss would undo a later delete.
  const absl::Status synced = fs().SyncDir(dir);
  return absl::IsNotFound(synced) ? absl::OkStatus() : synced;
}

absl::Status Replica::EraseSelectors(absl::FunctionRef<bool(DeleteId)> is_confirmed) {
  if (journal_.CountUnconfirmed() == 0) return absl::OkStatus();
  const MutexLock lock(change_mutex_);
  for (const auto& [id, entry] : journal_.entries()) {
    if (!entry.is_applied || entry.record->selectors.empty()) continue;
    if (!is_confirmed(id) && options_.fault != PlantedFault::kSelectorsErasedEarly) continue;
    DeleteRecord erased = *entry.record;
    erased.selectors.clear();
    MR_TRY(journal_.Save(erased, /*is_applied=*/true));
  }
  return UpdateManifest();
}

}  // namespace millrace::peers
