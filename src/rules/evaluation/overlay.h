#pragma once

#include <deque>
#include <map>
#include <string>

#include "rules/evaluation/output.h"
#include "storage/read.h"

namespace millrace::rules {

// One state of the store, with samples on top that have not been written. So a rule sees what the
// rules before it gave, and the whole group needs one state, one write and one sync.
class Overlay final : public storage::Queryable {
 public:
  // `stored` must outlive it.
  explicit Overlay(const storage::Queryable& stored) : stored_(stored) {}

  // The series are of one metric, and must outlive the overlay. At equal times, those of a later
  // Add() win, and those of AddBeneath() lose. No read may be under way.
  void Add(const Outputs& series);
  void AddBeneath(const Outputs& series);

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override;
  // These two show only what is stored.
  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override {
    return stored_.ReadMetadata(context);
  }
  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override {
    return stored_.LookUpLabels(lookup, context);
  }

 private:
  const storage::Queryable& stored_;
  std::map<std::string_view, std::deque<const Outputs*>> by_metric_;
};

}  // namespace millrace::rules
