#pragma once

#include "head/resume_cache.h"
#include "head/selection_cache.h"
#include "head/times_cache.h"

namespace millrace::head {

// What the reads of one head keep for later reads. All rely on the head only growing.
struct ReadCaches {
  SelectionCache selections;
  TimesCache times;
  ResumeCache resume_points;
};

}  // namespace millrace::head
