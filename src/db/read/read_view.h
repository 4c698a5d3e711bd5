#pragma once

#include <memory>
#include <vector>

#include "db/catalog/catalog.h"
#include "db/read/read_mark.h"
#include "db/retention/retention.h"

namespace millrace::db {

// Whether a read gets the samples that have expired, but are still stored.
enum class ExpiredSamples : uint8_t { kHidden, kShown };

// One state of the database, for all selections of a query: its version, its retention cutoffs and
// its last applied write. Holding it keeps the heads in memory and the blocks on disk. Thread-safe.
class ReadView final : public storage::Queryable {
 public:
  ReadView(const Catalog& catalog, int64_t now_ms, ExpiredSamples expired);

  const Version& version() const { return *version_; }
  RetentionCutoffs cutoffs() const;
  ReadMark mark() const;
  // The same state, as it would be after a delete.
  ReadView After(storage::DeletePredicate deletion) const;

  // Merges every block and head that overlaps `range`, less what is deleted or has expired.
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override;
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> SelectFirst(
      std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
      const storage::ReadContext& context) const override;
  // As Select(), but a histogram has the reset hint that it was written with.
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> SelectStored(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const {
    return MergeParts(selector, range, {}, storage::ResetHints::kAsStored, context);
  }
  // These two may also give what has been written since.
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override;
  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override;

 private:
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> MergeParts(
      std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
      storage::ResetHints hints, const storage::ReadContext& context) const;

  const BlockMetadata& block_metadata_;
  const int64_t now_ms_;
  const ExpiredSamples expired_;
  const std::shared_ptr<const storage::ChangeLog> changes_;
  const uint64_t sequence_;  // Taken first, so the view has every change up to it.
  std::shared_ptr<const Version> version_;
  std::vector<std::shared_ptr<const head::HeadSnapshot>> heads_;  // One for each of the version's.
};

}  // namespace millrace::db
