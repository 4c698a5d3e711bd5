#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "db/read/read_mark.h"
#include "promql/engine/engine.h"

namespace millrace::query_cache {

using ResultSeriesList = std::vector<promql::ResultSeries>;

// What evaluations have met that decides whether their steps may be combined with others.
struct AnswerTraits {
  // Some selection had replicas joined; had them joined as counters; had series but no replicas.
  bool has_joined = false;
  bool has_joined_counters = false;
  bool has_unjoined = false;
  bool has_totals = false;  // Some selection had deltas.
  bool has_counting_annotation = false;
  bool may_meet_unjoined_pair = false;          // See storage::WatchedSource.
  std::map<uint32_t, size_t> dropped_metadata;  // See promql::RangeDependence.
  uint64_t max_peak_samples = 0;                // No evaluation of these steps holds more.

  // Adds the traits of further steps of the same query.
  void Include(const AnswerTraits& other);
  // Whether steps from several evaluations, with these traits in all, equal one evaluation.
  bool AllowsSplicing() const;
};

// The answer to a range query at consecutive steps. It does not change once it is in the cache.
struct CachedAnswer {
  std::string key;  // All of the request that affects the answer, except for the range.
  TimeRange steps;  // The times of the first and the last.
  db::ReadMark mark;
  std::shared_ptr<const ResultSeriesList> series;
  std::vector<std::string> warnings;
  std::vector<std::string> infos;
  AnswerTraits traits;

  size_t bytes() const;
};

size_t BytesOf(const promql::ResultSeries& series);

}  // namespace millrace::query_cache
