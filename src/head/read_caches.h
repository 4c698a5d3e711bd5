#pragma once

#include "head/selection_cache.h"
#include "head/times_cache.h"

namespace millrace::head {

// What the reads of one head keep for later reads. Both rely on the head only growing.
struct ReadCaches {
  SelectionCache selections;
  TimesCache times;
};

}  // namespace millrace::head
