#pragma once

// Random inputs for the simulation. A few series and a coarse grid of times make writes, deletes
// and retention meet often.

#include <random>
#include <vector>

#include "db/options.h"
#include "storage/testing/model_store.h"

namespace millrace::db {

// One entry of a write, in the order sent.
struct WorkloadRow {
  const Labels* labels;
  Timestamp time;
  storage::ModelSample sample;
  std::optional<Exemplar> exemplar;  // Sent in place of the sample.
};

class Workload {
 public:
  explicit Workload(std::mt19937_64& random);

  uint64_t Below(uint64_t end) { return random_() % end; }
  bool OneIn(uint64_t count) { return Below(count) == 0; }

  // A scrape at `now`, or late samples, or other values for some of `stored`.
  std::vector<WorkloadRow> Rows(Timestamp now, const storage::StoreContents& stored);
  MetricMetadata Metadata();
  Selector AnySelector();
  TimeRange Range(Timestamp now);
  RetentionPolicy Policy();
  // Changes what an operator may change between two starts.
  void Tune(DbOptions& options);

 private:
  Timestamp LateTime(Timestamp now);
  void AddRow(size_t series, Timestamp time, std::vector<WorkloadRow>& rows);

  std::mt19937_64& random_;
  Histogram histogram_;
};

// The oldest time that `policy` keeps of a series, when age counts from `reference`.
Timestamp OldestKept(const RetentionPolicy& policy, const Labels& labels, Timestamp reference);

}  // namespace millrace::db
