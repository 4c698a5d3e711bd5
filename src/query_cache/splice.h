#pragma once

#include <span>

#include "query_cache/cached_answer.h"

namespace millrace::query_cache {

// The points of some series, which are in label order, at some of their steps.
struct SplicePart {
  const ResultSeriesList* series;
  TimeRange steps;
};

// Joins parts that follow each other in time. The result is in label order, and has no empty
// series. `memory` grows by its size.
absl::StatusOr<ResultSeriesList> Splice(std::span<const SplicePart> parts,
                                        const storage::ReadContext& context,
                                        MemoryReservation& memory);

}  // namespace millrace::query_cache
