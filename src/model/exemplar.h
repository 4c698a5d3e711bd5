#pragma once

#include <compare>

#include "model/labels.h"
#include "model/time.h"
#include "model/value.h"

namespace millrace::inline model {

// A series may have several exemplars at one timestamp. Only identical ones are deduplicated.
struct Exemplar {
  Timestamp time = 0;
  FloatBits value = 0;
  Labels labels;

  friend auto operator<=>(const Exemplar&, const Exemplar&) = default;
};

}  // namespace millrace::inline model
