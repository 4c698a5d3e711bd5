#pragma once

#include <memory>

#include "storage/read.h"
#include "tenancy/scope.h"

namespace millrace::tenancy {

// Shows only the part of a pinned state that is in a scope. It adds the scope's matchers to each
// selection, so the index does the work, and the series sets are the state's own.
//
// Metadata belongs to the tenant that wrote it. A filter cannot be applied to metadata, so under
// filters a metric's metadata is shown if the scope has a series of that metric.
class ScopedSource final : public storage::Queryable {
 public:
  // `scope` must outlive it.
  ScopedSource(std::shared_ptr<const storage::Queryable> pinned, const Scope& scope)
      : pinned_(std::move(pinned)), scope_(scope) {}

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override;
  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> SelectFirst(
      std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
      const storage::ReadContext& context) const override;
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override;
  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override;

 private:
  const std::shared_ptr<const storage::Queryable> pinned_;
  const Scope& scope_;
};

}  // namespace millrace::tenancy
