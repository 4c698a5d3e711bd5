#include "peers/store/write_times.h"

#include <algorithm>
#include <optional>

#include "base/atomic_max.h"
#include "base/log.h"
#include "io/files.h"

namespace millrace::peers {
namespace {

// The records take whatever the main database has taken.
db::DbOptions OptionsOfRecords(const std::string& dir, const db::DbOptions& main,
                               const PeerOptions& options) {
  db::DbOptions records = {.dir = dir, .sync = main.sync, .retention = main.retention};
  records.retention.max_bytes = 0;
  records.retention_grace_ms = main.retention_grace_ms;
  records.label_limits = {SIZE_MAX, SIZE_MAX};
  records.max_future_ms = kMaxTime;
  // After a start nearly every series gets a record, and its labels should not stay in memory.
  records.head_max_age_ms = std::min(main.head_max_age_ms, 5 * kMinuteMs);
  records.head_max_bytes = main.head_max_bytes / 4;
  records.head_max_wal_bytes = main.head_max_wal_bytes / 4;
  records.on_flush_due = options.on_flush_due;
  records.block_cache_bytes = std::min<size_t>(main.block_cache_bytes / 8, 32 << 20);
  records.disk_reserve_bytes = main.disk_reserve_bytes / 2;
  records.wal = main.wal;
  // This WAL counts toward the size limit too.
  if (const uint64_t limit = main.retention.max_bytes; limit != 0) {
    wal::WalOptions& wal = records.wal;
    records.head_max_wal_bytes =
        std::min(records.head_max_wal_bytes, std::max<uint64_t>(limit / 32, 4 << 20));
    wal.max_segment_bytes =
        std::min(wal.max_segment_bytes, std::max<uint64_t>(limit / 128, 64 << 10));
    wal.first_segment_bytes = std::min(wal.first_segment_bytes, wal.max_segment_bytes);
  }
  return records;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WriteTimes>> WriteTimes::Open(const db::DbEnvironment& environment,
                                                             const std::string& dir,
                                                             const db::DbOptions& main,
                                                             const PeerOptions& options) {
  const db::DbOptions chosen = OptionsOfRecords(dir, main, options);
  absl::StatusOr<std::unique_ptr<db::Db>> records = db::Db::Open(environment, chosen);
  if (absl::IsDataLoss(records.status())) {
    Log(LogLevel::kError,
        "the times of late writes are damaged, and are dropped; in a conflict, a peer's value wins",
        {{"path", dir}});
    MR_TRY(io::RemoveTree(environment.fs, dir));
    records = db::Db::Open(environment, chosen);
  }
  MR_TRY(records.status());
  return std::make_unique<WriteTimes>(environment.clock, *std::move(records), options);
}

Timestamp WriteTimes::Now() const {
  const int64_t now_ms = clock_.NowMs();
  const Timestamp witnessed = witnessed_;
  return witnessed > now_ms + kMaxClockSkewMs ? now_ms : std::max(now_ms, witnessed + 1);
}

void WriteTimes::Witness(Timestamp written) {
  const Timestamp latest = clock_.NowMs() + kMaxClockSkewMs;
  if (witnessed_ > latest) witnessed_ = kMinTime;  // The clock has been set back.
  if (written <= latest) RaiseTo(witnessed_, written);
}

void WriteTimes::EndLiveSamplesAt(Timestamp time) { RaiseTo(live_after_, time); }

void WriteTimes::Record(const storage::WriteBatch& batch, TimeRange times,
                        storage::Appender::Done done) {
  const int64_t now_ms = clock_.NowMs();
  const Timestamp oldest = now_ms - kLiveWindowMs;
  const TimeRange live = {std::max(oldest, SaturatingAdd(live_after_, 1)), now_ms};
  const FloatBits written = AsRecord(Now());
  const storage::SampleRows& rows = batch.rows;
  storage::WriteBatch recorded;
  std::vector<uint32_t> revisits;
  if (times.max >= oldest && fault_ != PlantedFault::kRevisitsUnnoticed)
    revisits = recent_.FindRevisits(batch, oldest);
  if (!live.Overlaps(times)) {
    recorded.rows.series.append(rows.series);
    recorded.rows.times.append(rows.times);
    recorded.rows.values.resize(rows.size(), written);
  } else if (!live.Covers(times) || !revisits.empty()) {
    auto revisit = revisits.begin();
    for (size_t row = 0; row < rows.size(); ++row) {
      const bool is_first = revisit == revisits.end() || *revisit != row;
      if (!is_first) ++revisit;
      if (!is_first || !live.Contains(rows.times[row]))
        recorded.rows.AddFloat(rows.series[row], rows.times[row], written);
    }
  }
  for (const storage::SampleRows::ExemplarRow& exemplar : rows.exemplars) {
    if (live.Contains(exemplar.time)) continue;
    const storage::SampleRows::Extent labels = {static_cast<uint32_t>(recorded.rows.bytes.size()),
                                                exemplar.packed_labels.size};
    recorded.rows.bytes.append(rows.at(exemplar.packed_labels));
    recorded.rows.exemplars.push_back({exemplar.series, exemplar.time, written, labels});
  }
  if (recorded.rows.size() == 0 && recorded.rows.exemplars.empty()) return done({});
  recorded.keys.append(batch.keys);
  recorded.labels = batch.labels;
  recorded.is_backfill = batch.is_backfill;
  records_->Write(recorded, std::move(done));
}

absl::Status SeriesWriteTimes::Read(storage::SeriesIterator& records, int64_t now_ms) {
  Clear();
  const auto is_sound = [latest = static_cast<double>(now_ms + kMaxClockSkewMs)](FloatBits value) {
    return FromBits(value) <= latest && FromBits(value) >= static_cast<double>(kMinTime);
  };
  while (true) {
    MR_ASSIGN(const storage::SampleBatchView batch, records.Next());
    if (batch.empty()) break;
    for (size_t i = 0; i < batch.values.size(); ++i) {
      if (!is_sound(batch.values[i])) continue;
      times_.push_back(batch.times[i]);
      written_.push_back(static_cast<Timestamp>(FromBits(batch.values[i])));
    }
  }
  MR_TRY(records.ReadExemplars(exemplars_));
  std::erase_if(exemplars_, [&](const Exemplar& record) { return !is_sound(record.value); });
  return absl::OkStatus();
}

void SeriesWriteTimes::Clear() {
  times_.clear();
  written_.clear();
  exemplars_.clear();
}

Timestamp SeriesWriteTimes::OfSample(Timestamp time) const {
  const auto found = std::ranges::lower_bound(times_, time);
  return found != times_.end() && *found == time ? written_[found - times_.begin()] : time;
}

Timestamp SeriesWriteTimes::OfExemplar(const Exemplar& exemplar) const {
  std::optional<Timestamp> latest;
  for (auto record = std::ranges::lower_bound(exemplars_, exemplar.time, {}, &Exemplar::time);
       record != exemplars_.end() && record->time == exemplar.time; ++record) {
    if (record->labels != exemplar.labels) continue;
    latest = std::max(latest.value_or(kMinTime), static_cast<Timestamp>(FromBits(record->value)));
  }
  return latest.value_or(exemplar.time);
}

void SeriesWriteTimes::ForEach(absl::FunctionRef<void(Timestamp, Timestamp)> visit) const {
  for (size_t i = 0; i < times_.size(); ++i) visit(times_[i], written_[i]);
  for (const Exemplar& record : exemplars_)
    visit(record.time, static_cast<Timestamp>(FromBits(record.value)));
}

}  // namespace millrace::peers
