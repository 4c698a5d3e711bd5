#include "peers/store/page_merge.h"

#include <future>
#include <utility>
#include <vector>

#include "db/tools/replica_store.h"

namespace millrace::peers {
namespace {

// Adds a series to its batch only once it has a row.
class RepairBatch {
 public:
  void StartSeries(LabelsView labels) {
    labels_ = labels;
    number_.reset();
  }

  void Add(const WrittenSample& sample) {
    storage::SampleRows& rows = builder_.batch().rows;
    if (!sample.histogram.empty()) {
      const storage::SampleRows::Extent packed = {static_cast<uint32_t>(rows.bytes.size()),
                                                  static_cast<uint32_t>(sample.histogram.size())};
      rows.histograms.push_back({static_cast<uint32_t>(rows.size()), packed});
      rows.bytes.append(sample.histogram);
    }
    rows.AddFloat(number(), sample.time, sample.value, sample.start);
  }
  void AddRecord(const WrittenSample& sample) {
    builder_.batch().rows.AddFloat(number(), sample.time, AsRecord(sample.written));
  }
  void Add(const Exemplar& exemplar, FloatBits value) {
    builder_.batch().rows.AddExemplar(number(), exemplar.time, value, exemplar.labels.view());
  }

  absl::Status WriteTo(db::Db& db) {
    return builder_.batch().keys.empty() ? absl::OkStatus() : WriteRepair(db, builder_.batch());
  }

 private:
  uint32_t number() {
    if (!number_.has_value()) number_ = builder_.AddSeries(labels_);
    return *number_;
  }

  storage::BatchBuilder builder_;
  LabelsView labels_;
  std::optional<uint32_t> number_;
};

// The samples and their records are separate writes, and a crash may come between them. So a record
// goes first only where no other value is stored, which would otherwise seem to be the newer one.
class PageMerger {
 public:
  explicit PageMerger(const PeerOptions& options) : options_(options) {}

  void Merge(const SeriesData& theirs, const SeriesData& mine, const SeriesWriteTimes& times) {
    for (RepairBatch* batch : {&records_before_, &samples_, &records_after_})
      batch->StartSeries(theirs.labels.view());
    TimeRange stored = TimeRange::Empty();
    auto own = mine.samples.begin();
    for (const WrittenSample& sample : theirs.samples) {
      while (own != mine.samples.end() && own->time < sample.time) ++own;
      if (own != mine.samples.end() && own->time == sample.time) {
        if (Settle(sample, *own)) stored.Extend({sample.time, sample.time});
        continue;
      }
      ++counts_.samples;
      samples_.Add(sample);
      stored.Extend({sample.time, sample.time});
      if (sample.written != times.OfSample(sample.time)) records_before_.AddRecord(sample);
    }
    if (!stored.empty()) repaired_.emplace_back(&theirs, stored);
    for (const auto& [exemplar, written] : theirs.exemplars) {
      const bool is_new =
          !std::ranges::binary_search(mine.exemplars, exemplar, {}, &WrittenExemplar::exemplar);
      counts_.exemplars += is_new;
      if (is_new) samples_.Add(exemplar, exemplar.value);
      const Timestamp known = times.OfExemplar(exemplar);
      if (is_new ? written != known : written > known)
        records_before_.Add(exemplar, AsRecord(written));
    }
  }

  absl::StatusOr<MergeCounts> Write(db::Db& samples, db::Db& records) {
    MR_TRY(records_before_.WriteTo(records));
    MR_TRY(samples_.WriteTo(samples));
    for (const auto& [series, times] : repaired_)
      options_.on_repaired_series(series->labels.view(), times, series->is_recorded);
    MR_TRY(records_after_.WriteTo(records));
    return counts_;
  }

 private:
  // Returns whether it takes their value.
  bool Settle(const WrittenSample& theirs, const WrittenSample& mine) {
    if (theirs.content() == mine.content()) {
      if (theirs.written > mine.written) records_before_.AddRecord(theirs);
      return false;
    }
    const bool is_tie = theirs.written == mine.written;
    const bool is_later =
        (theirs.written > mine.written) != (options_.fault == PlantedFault::kOlderWriteWins);
    if (is_tie ? theirs.content() < mine.content() : !is_later) {
      ++counts_.kept;
      return false;
    }
    ++counts_.samples;
    ++(is_tie ? counts_.ties : counts_.replaced);
    samples_.Add(theirs);
    if (!is_tie) records_after_.AddRecord(theirs);
    return true;
  }

  const PeerOptions& options_;
  RepairBatch records_before_;
  RepairBatch samples_;
  RepairBatch records_after_;
  std::vector<std::pair<const SeriesData*, TimeRange>> repaired_;
  MergeCounts counts_;
};

}  // namespace

void MergeCounts::Add(const MergeCounts& more) {
  samples += more.samples;
  replaced += more.replaced;
  ties += more.ties;
  exemplars += more.exemplars;
  kept += more.kept;
}

absl::Status WriteRepair(db::Db& db, storage::WriteBatch& batch) {
  batch.is_backfill = true;
  std::promise<absl::Status> outcome;
  std::future<absl::Status> awaited = outcome.get_future();
  db::ReplicaStore::Of(db).WriteRepair(
      batch, [outcome = std::move(outcome)](storage::WriteResult result) mutable {
        if (result.status.ok() && result.rejections.total() > 0)
          result.status = absl::InvalidArgumentError(result.rejections.Describe());
        outcome.set_value(std::move(result.status));
      });
  return awaited.get();
}

absl::StatusOr<MergeCounts> MergePage(const Page& page, TimeRange range, const PinnedStore& local,
                                      db::Db& samples, db::Db& records, const PeerOptions& options,
                                      const storage::ReadContext& context) {
  PageMerger merger(options);
  {
    MR_ASSIGN(SeriesScan scan, SeriesScan::Open(local, {}, range, context));
    SeriesData mine;
    for (const SeriesData& theirs : page) {
      const LabelsView labels = theirs.labels.view();
      mine = {};
      MR_ASSIGN(const size_t index, scan.Find(labels));
      if (index < scan.size()) MR_TRY(scan.Seek(index));
      if (index < scan.size() && CompareLabels(scan.labels(), labels) == 0) {
        size_t room = SIZE_MAX;
        MR_TRY(scan.Read(theirs.range(), room, mine).status());
      }
      MR_ASSIGN(const SeriesWriteTimes* const times, scan.WriteTimesOf(labels));
      merger.Merge(theirs, mine, *times);
    }
  }
  return merger.Write(samples, records);
}

}  // namespace millrace::peers
