#include "peers/store/replica.h"

#include <algorithm>

#include "io/files.h"

namespace millrace::peers {
namespace {

constexpr std::string_view kIncompleteName = "INCOMPLETE";

}  // namespace

// A client's write and its records go to their databases side by side. The last step to end
// answers the client, so the batch's labels stay valid for the second write.
struct Replica::JointWrite {
  Replica& replica;
  WriteGate::Ticket ticket;
  storage::Appender::Done done;
  storage::WriteResult result;
  absl::Status recorded;
  WriteTally::Part tally;
  storage::WrittenTimes exemplars;
  std::atomic<bool> has_failed = false;

  ~JointWrite() {
    replica.digests_.NoteExemplars(exemplars);
    if (result.status.ok()) replica.tally_.Add(tally, replica.clock().NowMs());
    if (result.status.ok() && !recorded.ok()) result = {.status = recorded};
    replica.gate_.Leave(ticket);
    done(std::move(result));
  }
};

absl::StatusOr<std::unique_ptr<Replica>> Replica::Open(const db::DbEnvironment& environment,
                                                       db::Db& db, const db::DbOptions& db_options,
                                                       const PeerOptions& options) {
  const std::string dir = io::JoinPath(db_options.dir, kPeersDir);
  MR_ASSIGN(std::unique_ptr<WriteTimes> times,
            WriteTimes::Open(environment, io::JoinPath(dir, "written"), db_options, options));
  auto replica = std::make_unique<Replica>(environment, db, db_options, options, std::move(times));
  const auto applied = AsView(db.Pin())->version().manifest.peer_deletes;
  MR_TRY(replica->journal_.Load(applied != nullptr ? *applied : db::PeerDeletes()));
  const int64_t now_ms = environment.clock.NowMs();
  const Timestamp newest = AsView(db.Pin())->version().newest_sample();
  MR_ASSIGN(const std::vector<io::DirEntry> files, environment.fs.List(dir));
  replica->is_incomplete_ =
      std::ranges::find(files, kIncompleteName, &io::DirEntry::name) != files.end();
  if (newest == kMinTime) MR_TRY(replica->SetIncomplete(true));
  replica->times_->EndLiveSamplesAt(std::clamp(newest, now_ms, now_ms + db_options.max_future_ms));
  replica->CountRepair(newest);
  for (const auto& [id, entry] : replica->journal_.entries()) {
    replica->times_->Witness(entry.record->time);
    replica->ExpectSamplesUntil(entry.record->time);
  }
  replica->store_.SetHooks(replica.get());
  return replica;
}

Replica::Replica(const db::DbEnvironment& environment, db::Db& db, const db::DbOptions& db_options,
                 const PeerOptions& options, std::unique_ptr<WriteTimes> times)
    : environment_(environment),
      db_(db),
      store_(db::ReplicaStore::Of(db)),
      data_dir_(db_options.dir),
      dir_(io::JoinPath(db_options.dir, kPeersDir)),
      syncs_each_write_(db_options.sync == db::SyncMode::kAlways),
      options_(options),
      times_(std::move(times)),
      journal_(environment.fs, io::JoinPath(dir_, kJournalDir)),
      digests_(environment.fs, dir_, db, options),
      backfill_(options.interval_ms, options.backfill_samples),
      random_(MixBits(options.seed)) {}

Replica::~Replica() {
  store_.SetHooks(nullptr);
  const WriteGate::Hold drained(gate_, TimeRange());
}

void Replica::Write(storage::WriteBatch& batch, storage::Appender::Done done,
                    absl::FunctionRef<void(storage::Appender::Done)> store) {
  // Metadata has no time, and nothing is recorded for it.
  if (batch.rows.size() == 0 && batch.rows.exemplars.empty()) return store(std::move(done));
  const absl::StatusOr<WriteGate::Ticket> ticket = gate_.Enter(batch.rows);
  if (!ticket.ok()) return done({.status = ticket.status()});
  // NOLINTNEXTLINE(modernize-make-shared): Clang cannot make an aggregate that way.
  const std::shared_ptr<JointWrite> joint(new JointWrite{*this, *ticket, std::move(done)});
  store([step = joint](storage::WriteResult result) mutable {
    step->has_failed = !result.status.ok();
    std::exchange(step, nullptr)->result = std::move(result);
  });
  if (joint->has_failed) return;
  const TimeRange times = (*ticket)->times;
  const int64_t now_ms = clock().NowMs();
  joint->tally = WriteTally::Count(batch.rows, times, now_ms);
  if (times.max < now_ms - kHourMs) backfill_.Note(times, batch.rows.size(), now_ms);
  for (const auto& exemplar : batch.rows.exemplars) joint->exemplars.Add(exemplar.time);
  times_->Record(batch, times, [step = joint](storage::WriteResult result) mutable {
    std::exchange(step, nullptr)->recorded = std::move(result.status);
  });
}

PinnedStore Replica::Pin(TimeRange range) {
  const MutexLock lock(change_mutex_);
  const WriteGate::Hold hold(gate_, range);
  return {AsView(db_.Pin()), AsView(records().PinWithExpired()), clock().NowMs()};
}

PinnedStore Replica::PinWithExpired() {
  return {AsView(db_.PinWithExpired()), AsView(records().PinWithExpired()), clock().NowMs()};
}

absl::Status Replica::SetIncomplete(bool is_incomplete) {
  const MutexLock lock(incomplete_mutex_);
  if (is_incomplete == is_incomplete_) return absl::OkStatus();
  MR_TRY(is_incomplete ? io::ReplaceFile(fs(), dir_, kIncompleteName, "")
                       : io::RemoveIfPresent(fs(), io::JoinPath(dir_, kIncompleteName)));
  is_incomplete_ = is_incomplete;
  return absl::OkStatus();
}

void Replica::ExpectSamplesUntil(Timestamp time) {
  times_->EndLiveSamplesAt(std::min(time, clock().NowMs() + kMaxClockSkewMs));
}

absl::StatusOr<MergeCounts> Replica::MergeHeld(const Page& page, TimeRange range) {
  ExpectSamplesUntil(range.max);
  Timestamp latest = kMinTime;
  storage::WrittenTimes exemplars;
  for (const SeriesData& series : page) {
    for (const WrittenSample& sample : series.samples) latest = std::max(latest, sample.written);
    for (const WrittenExemplar& one : series.exemplars) exemplars.Add(one.exemplar.time);
  }
  times_->Witness(latest);
  absl::StatusOr<MergeCounts> counts =
      MergePage(page, range, PinWithExpired(), db_, records(), options_, context());
  if (!counts.ok() || counts->exemplars > 0) digests_.NoteExemplars(exemplars);
  if (!counts.ok() || counts->stored_any()) CountRepair(range.max);
  return counts;
}

// A peer looks at once, and again when its horizon has passed the newest sample.
void Replica::CountRepair(Timestamp time) {
  const int64_t now_ms = clock().NowMs();
  if (HourOf(time) < HourOf(now_ms) - 2) return;
  tally_.Add({{FloorDivide(time, kSecondMs), MixBits(options_.seed + ++epoch_)}}, now_ms);
}

absl::StatusOr<MergeCounts> Replica::Merge(Page& page, std::span<const DeleteId> their_deletes) {
  const MutexLock lock(change_mutex_);
  for (const auto& [id, entry] : journal_.entries()) {
    if (std::ranges::binary_search(their_deletes, id)) continue;
    if (options_.fault == PlantedFault::kRepairIgnoresDeletes) break;
    const DeleteRecord& record = *entry.record;
    for (SeriesData& series : page) {
      if (!record.range.Overlaps(series.range()) || !record.AppliesTo(series.labels.view()))
        continue;
      series.Filter(
          [&record](Timestamp time, Timestamp written) { return !record.Takes(time, written); });
    }
  }
  std::erase_if(page, std::mem_fn(&SeriesData::empty));
  if (page.empty()) return MergeCounts();
  TimeRange range = TimeRange::Empty();
  for (const SeriesData& series : page) range.Extend(series.range());
  const WriteGate::Hold hold(gate_, range);
  return MergeHeld(page, range);
}

// Where a series is lost from a block, an older block may show a value that the lost one had
// replaced. That must not win against a peer's, unless it has been written again since.
absl::Status Replica::Salvage(db::Db& owner, const db::BlockEntry& block,
                              absl::FunctionRef<void()> before_commit) {
  const auto distrust = [&](LabelsView labels, std::span<const Timestamp> times) {
    if (&owner != &db_) return absl::OkStatus();
    Selector selector;
    for (const auto& [name, value] : labels) {
      MR_ASSIGN(Matcher matcher, Matcher::Create(MatchType::kEqual, name, value));
      selector.push_back(std::move(matcher));
    }
    MR_ASSIGN(SeriesScan scan,
              SeriesScan::Open({AsView(records().Pin()), AsView(records().Pin()), clock().NowMs()},
                               selector, {times.front(), times.back()}, context()));
    MR_ASSIGN(const SeriesWriteTimes* const known, scan.WriteTimesOf(labels));
    storage::BatchBuilder builder;
    const uint32_t series = builder.AddSeries(labels);
    for (const Timestamp time : times) {
      if (known->OfSample(time) <= block.flushed_ms)
        builder.batch().rows.AddFloat(series, time, AsRecord(WriteTimes::kLongAgo));
    }
    return WriteRepair(records(), builder.batch());
  };
  if (&owner == &db_) MR_TRY(SetIncomplete(true));
  absl::Status salvaged =
      db::ReplicaStore::Of(owner).SalvageBlock(block.name, {distrust, before_commit});
  CountLoss();
  return salvaged;
}

void Replica::CountLoss() {
  ++losses_;
  ++epoch_;
}

absl::Status Replica::Maintain() {
  db::RetentionPolicy policy = db_.retention();
  policy.max_bytes = 0;
  absl::Status status = records().SetRetention(std::move(policy));
  const Timestamp cutoff = AsView(db_.Pin())->version().manifest.size_cutoff;
  if (cutoff > records_cut_at_) {
    absl::Status cut = records().Delete({Selector()}, {kMinTime, cutoff - 1});
    if (cut.ok()) cut = records().CleanTombstones(context());
    if (cut.ok()) records_cut_at_ = cutoff;
    status.Update(cut);
  }
  status.Update(records().Tick());
  status.Update(records().Maintain());
  status.Update(ReportSize());
  return status;
}

absl::Status Replica::ReportSize() {
  if (db_.retention().max_bytes == 0) return absl::OkStatus();
  std::vector<db::SideFile> files = {{records().stats().wal_bytes}};
  for (const std::string& dir : {dir_, io::JoinPath(dir_, kJournalDir)}) {
    MR_ASSIGN(const std::vector<io::DirEntry> entries, fs().List(dir));
    for (const io::DirEntry& entry : entries) files.front().bytes += entry.is_dir ? 0 : entry.size;
  }
  const std::shared_ptr<const db::ReadView> view = AsView(records().Pin());
  for (const db::BlockEntry& block : view->version().manifest.blocks)
    files.push_back({block.stats.bytes, block.stats.range});
  store_.SetSideFiles(std::move(files));
  return absl::OkStatus();
}

void Replica::Stop() {
  stopped_ = true;
  records().StopMaintenance();
}

}  // namespace millrace::peers
