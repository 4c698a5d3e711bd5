#pragma once

#include "promql/engine/range_input.h"

namespace millrace::promql {

// For resets(): makes a joined counter fall at each reset that its shifts hide. The values after it
// are lowered too, and then mean nothing but their order. See storage/dedup/hidden_resets.h.
class ResetRevealer {
 public:
  // Changes the samples from `first` on, which follow those of the last call.
  void Reveal(SeriesSamples& samples, size_t first);

 private:
  size_t next_shift_ = 0;
  bool must_fall_ = false;
  double lowered_by_ = 0;
};

}  // namespace millrace::promql
