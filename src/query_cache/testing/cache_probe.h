#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "query_cache/result_cache.h"
#include "query_cache/testing/faulty_summaries.h"

namespace millrace::query_cache {

// Asks each query with a cache and summaries, as the API does, and with neither.
class CacheProbe {
 public:
  struct Outcome {
    size_t cached_steps = 0;
    size_t evaluated_steps = 0;
    uint64_t decoded_samples = 0;
    uint64_t summarized_samples = 0;
    // All of each answer or error, with the bits of every number but NaN.
    std::string with_cache;
    std::string without_cache;
  };

  explicit CacheProbe(size_t cache_bytes = 16 << 20);

  // `pinned` is from Db::Pin(). Throws if the query does not parse.
  Outcome Ask(const storage::Queryable& pinned, std::string_view query, promql::QuerySteps steps);

  promql::QueryOptions options;
  bool dedup = true;
  // Plants a fault in what the cache is told about the state.
  std::function<void(db::ReadMark&)> falsify = [](db::ReadMark&) {};
  // Plants a fault in the samples that come from summaries.
  FoldFault falsify_fold;
  ResultCache cache;

 private:
  const storage::ReplicaJoiner replicas_{{"prometheus_replica"}};
  storage::ReplicaWatch watch_{replicas_};
};

}  // namespace millrace::query_cache
