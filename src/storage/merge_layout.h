#pragma once

// Finds the stretches of time in which one input of a merge alone has a series' samples, so that
// its summaries are true of the merged series. An answer then never depends on what has been
// compacted.
//
//   a block          ------------------------------
//   a late sample              x
//   a delete                               =====
//   stretches        aaaaaaaaaa?aaaaaaaaaaa     aaa      ? must be merged sample by sample

#include <span>
#include <vector>

#include "storage/merge_stream.h"

namespace millrace::storage {

struct MergeStretch {
  SampleRun run;
  MergeStream* input;  // Null where several may have samples.
};

class MergeLayout {
 public:
  // `inputs` are those that have the series, by the start of their range. Without
  // `with_intervals`, it reads the runs only of inputs that overlap. With it, the inputs' samples
  // cannot be read afterwards.
  absl::Status Find(std::span<MergeStream* const> inputs, bool with_intervals);

  // In time order, and disjoint. No sample lies outside them.
  std::span<const MergeStretch> stretches() const { return stretches_; }

 private:
  void AddClaims(MergeStream& input, const SampleRun& run);
  void AddStretch(MergeStretch claim);

  std::vector<SampleRun> runs_;
  std::vector<MergeStretch> claims_;  // Where each input may have undeleted samples.
  std::vector<MergeStretch> stretches_;
  std::vector<MergeStretch> displaced_;
};

}  // namespace millrace::storage
