#include "formats/tsdb/prom_wal_replay.h"

#include <algorithm>
#include <deque>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "formats/tsdb/prom_wal_records.h"
#include "model/serialization.h"

namespace millrace::formats {
namespace {

void IgnoreWalDamage(const absl::Status& /*damage*/) {}

class PromHeadReplay {
 public:
  PromHeadReplay(const PromHead& head, VisitFramedSamples visit, PromHeadReport& report,
                 size_t round_bytes)
      : head_(head), visit_(visit), report_(report), round_bytes_(round_bytes) {}

  absl::Status Run(PromWalSegments::NoteDamage note) {
    // A tombstone follows the samples that it deletes, and so may a series' own record.
    MR_TRY(
        head_.wal.Read([this](std::string_view record, uint64_t) { return Survey(record); }, note));
    for (const PromWalSegments* log : {&head_.wal, &head_.out_of_order}) {
      const bool is_wal = log == &head_.wal;
      const auto replay = [&](std::string_view record, uint64_t passed) -> absl::Status {
        report_.bytes_read = passed + (is_wal ? 0 : head_.wal.bytes());
        MR_TRY(Replay(record, is_wal));
        const size_t held = rows_.size() * sizeof(Row) + histograms_.size();
        return held < round_bytes_ ? absl::OkStatus() : EndRound();
      };
      MR_TRY(is_wal ? log->Read(replay, IgnoreWalDamage) : log->Read(replay, note));
    }
    return EndRound();
  }

 private:
  struct Series {
    std::string packed_labels;
    std::optional<Timestamp> newest;
    std::vector<TimeRange> deleted;
  };
  struct Row {
    uint32_t series;
    bool is_histogram;
    Timestamp time;
    Timestamp start;
    uint64_t value;  // A float's bits, or an offset in `histograms_`.
  };

  // A series gets a new ref when it comes back after a pause.
  uint32_t NumberOf(std::string_view packed) {
    if (const auto known = by_labels_.find(packed); known != by_labels_.end()) return known->second;
    series_.push_back({.packed_labels = std::string(packed)});
    return by_labels_[series_.back().packed_labels] = series_.size() - 1;
  }

  // Also finds all the damage in the WAL, so that the replay need not report it again.
  absl::Status Survey(std::string_view record) {
    MR_ASSIGN(const WalRecordKind kind, KindOfWalRecord(record));
    report_.has_exemplars_or_metadata |= kind == WalRecordKind::kExemplarsOrMetadata;
    if (kind == WalRecordKind::kSamples) return ReadWalSamples(record, [](const WalSample&) {});
    if (kind == WalRecordKind::kSeries) return ReadSeries(record);
    if (kind != WalRecordKind::kTombstones) return absl::OkStatus();
    return ReadWalTombstones(record, [this](uint64_t ref, TimeRange deleted) {
      // All of time means that the series went stale, and was moved to a block.
      if (deleted == TimeRange()) {
        moved_.insert(ref);
      } else if (const auto known = by_ref_.find(ref); known != by_ref_.end()) {
        series_[known->second].deleted.push_back(deleted);
      }
    });
  }

  absl::Status ReadSeries(std::string_view record) {
    return ReadWalSeries(
        record, [this](uint64_t ref, std::string_view packed) { by_ref_[ref] = NumberOf(packed); });
  }

  absl::Status Replay(std::string_view record, bool is_wal) {
    MR_ASSIGN(const WalRecordKind kind, KindOfWalRecord(record));
    // Read again, in case a restart has given a ref to another series.
    if (kind == WalRecordKind::kSeries) return ReadSeries(record);
    if (kind != WalRecordKind::kSamples) return absl::OkStatus();
    return ReadWalSamples(record, [&](const WalSample& sample) { Add(sample, is_wal); });
  }

  void Add(const WalSample& sample, bool is_wal) {
    if (is_wal && (sample.time < head_.blocks_end || moved_.contains(sample.ref))) return;
    const auto known = by_ref_.find(sample.ref);
    if (known == by_ref_.end()) {
      ++report_.without_series;
      return;
    }
    Series& series = series_[known->second];
    if (is_wal && !head_.is_agent) {
      if (series.newest >= sample.time) return;
      series.newest = sample.time;
    }
    const auto covers = [&](TimeRange deleted) { return deleted.Contains(sample.time); };
    if (std::ranges::any_of(series.deleted, covers)) return;
    const bool is_histogram = sample.histogram != nullptr;
    rows_.push_back({known->second, is_histogram, sample.time, sample.start,
                     is_histogram ? histograms_.size() : sample.value});
    if (is_histogram) PackHistogram(*sample.histogram, histograms_);
  }

  absl::Status EndRound() {
    const auto place = [](const Row& row) { return std::pair(row.series, row.time); };
    std::ranges::stable_sort(rows_, {}, place);
    for (size_t i = 0; i < rows_.size(); ++i) {
      const Row& row = rows_[i];
      if (i == 0 || rows_[i - 1].series != row.series) {
        UnpackWalLabels(series_[row.series].packed_labels, labels_);
        ++entry_;
      }
      if (i + 1 < rows_.size() && place(rows_[i + 1]) == place(row)) continue;
      storage::SampleBatchView sample = {.times = {&row.time, 1}};
      if (row.start != kNoStartTime) sample.start_times = {&row.start, 1};
      if (row.is_histogram) {
        ByteReader packed(histograms_.view().substr(row.value));
        UnpackHistogram(packed, histogram_);
        sample.histograms = {&histogram_, 1};
      } else {
        sample.values = {&row.value, 1};
      }
      MR_TRY(visit_(entry_, labels_, sample));
    }
    rows_.clear();
    histograms_.clear();
    return absl::OkStatus();
  }

  const PromHead& head_;
  const VisitFramedSamples visit_;
  PromHeadReport& report_;
  const size_t round_bytes_;
  std::deque<Series> series_;
  absl::flat_hash_map<std::string_view, uint32_t, std::hash<std::string_view>> by_labels_;
  absl::flat_hash_map<uint64_t, uint32_t> by_ref_;
  absl::flat_hash_set<uint64_t> moved_;
  std::vector<Row> rows_;
  ByteBuffer histograms_;
  uint64_t entry_ = 0;
  std::vector<LabelView> labels_;
  Histogram histogram_;
};

}  // namespace

absl::Status VisitPromHeadSeries(const PromHead& head,
                                 absl::FunctionRef<absl::Status(LabelsView)> visit) {
  std::vector<LabelView> labels;
  const auto read = [&](std::string_view record, uint64_t /*passed*/) -> absl::Status {
    MR_ASSIGN(const WalRecordKind kind, KindOfWalRecord(record));
    absl::Status visited;
    if (kind != WalRecordKind::kSeries) return visited;
    visited.Update(ReadWalSeries(record, [&](uint64_t /*ref*/, std::string_view packed) {
      UnpackWalLabels(packed, labels);
      if (visited.ok()) visited = visit(labels);
    }));
    return visited;
  };
  return head.wal.Read(read, IgnoreWalDamage);
}

absl::Status ReplayPromHead(const PromHead& head, VisitFramedSamples visit,
                            PromWalSegments::NoteDamage note, PromHeadReport& report,
                            size_t round_bytes) {
  return PromHeadReplay(head, visit, report, round_bytes).Run(note);
}

}  // namespace millrace::formats
