#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>

namespace millrace::promql {

// What one evaluation has learnt about whether its steps would be the same in a query of another
// range. They usually are. But the range decides how rows are split into morsels, and in which
// order an operator's rows come, and some data makes that show. The result cache needs to know.
struct RangeDependence {
  static constexpr size_t kNoRow = 0;
  static constexpr size_t kSeveral = 1;

  // A value may differ, if only in its last bit, or another series may win a tie.
  std::atomic<bool> in_values = false;
  // The text of an annotation counts how often it occurred.
  bool in_annotations = false;
  // A range function fails if two of its series differ only in the metadata labels, even if they
  // share no step. For each call, by position: kNoRow, kSeveral, or a hash of those labels.
  std::map<uint32_t, std::atomic<size_t>> dropped_metadata;
};

}  // namespace millrace::promql
