#include "db/compaction/salvage.h"

namespace millrace::db {
namespace {

class SubsetIterator final : public storage::SeriesIterator {
 public:
  SubsetIterator(std::unique_ptr<storage::SeriesIterator> all, std::span<const size_t> chosen)
      : all_(std::move(all)), chosen_(chosen) {}

  absl::Status Seek(size_t index) override { return all_->Seek(chosen_[index]); }
  LabelsView labels() const override { return all_->labels(); }
  absl::StatusOr<storage::SampleBatchView> Next() override { return all_->Next(); }
  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return all_->ReadExemplars(out);
  }

 private:
  const std::unique_ptr<storage::SeriesIterator> all_;
  const std::span<const size_t> chosen_;
};

struct SeriesSubset final : storage::SeriesSet {
  size_t size() const override { return chosen.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<SubsetIterator>(all->NewIterator(), chosen);
  }

  std::unique_ptr<storage::SeriesSet> all;
  std::vector<size_t> chosen;
};

absl::Status ReadToTheEnd(storage::SeriesIterator& iter) {
  for (bool has_more = true; has_more;) {
    MR_ASSIGN(const storage::SampleBatchView samples, iter.Next());
    has_more = !samples.empty();
  }
  std::vector<Exemplar> exemplars;
  return iter.ReadExemplars(exemplars);
}

absl::Status ChooseSoundSeries(const PartitionedWrite& write, SeriesSubset& sound,
                               SalvagedBlock& salvaged) {
  constexpr size_t kSeriesBetweenPauses = 256;
  const std::unique_ptr<storage::SeriesIterator> iter = sound.all->NewIterator();
  for (size_t index = 0; index < sound.all->size(); ++index) {
    if (index % kSeriesBetweenPauses == 0) MR_TRY(write.pause());
    const absl::Status found = iter->Seek(index);
    if (IsDamage(found)) {
      salvaged.knows_all_lost = false;
      continue;
    }
    MR_TRY(found);
    Labels labels(iter->labels());
    const absl::Status read = ReadToTheEnd(*iter);
    if (IsDamage(read)) {
      salvaged.lost.insert(std::move(labels));
      continue;
    }
    MR_TRY(read);
    sound.chosen.push_back(index);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SalvagedBlock> WriteSoundSeries(const PartitionedWrite& write,
                                               const Manifest& manifest, const BlockEntry& entry,
                                               const block::QueryableBlock& damaged) {
  SalvagedBlock salvaged;
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> all = damaged.Select({}, {}, write.context);
  if (IsDamage(all.status())) return SalvagedBlock{.knows_all_lost = false};
  SeriesSubset sound;
  MR_ASSIGN(sound.all, std::move(all));
  MR_TRY(ChooseSoundSeries(write, sound, salvaged));
  salvaged.saved_series = sound.size();

  absl::StatusOr<std::vector<MetricMetadata>> metadata = damaged.ReadMetadata(write.context);
  if (IsDamage(metadata.status())) metadata.emplace();
  MR_TRY(metadata.status());
  MR_ASSIGN(salvaged.blocks, WritePartitions(write, sound, entry.stats.range.max, *metadata,
                                             {.store_id = manifest.store_id,
                                              .rank = entry.rank,
                                              .flushed_ms = entry.flushed_ms,
                                              .applied_tombstone_id = entry.applied_tombstone_id,
                                              .metadata_time = entry.stats.range.max,
                                              .first_generation = manifest.first_generation,
                                              .newest_sample = manifest.newest_sample,
                                              .obsolete_blocks = write.obsolete_blocks,
                                              .inputs = {entry.name}}));
  return salvaged;
}

}  // namespace millrace::db
