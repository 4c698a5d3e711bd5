#pragma once

// The notation for series in Prometheus's test scripts, as in `up{job="a"} 1+1x3 _ stale`.
// Text that does not follow it throws std::invalid_argument.

#include <optional>
#include <string_view>
#include <vector>

#include "model/labels.h"
#include "model/time.h"
#include "promql/histogram/float_histogram.h"

namespace millrace {

struct ScriptValue {
  bool is_gap = false;
  double number = 0;
  std::optional<promql::FloatHistogram> histogram;
  bool names_hint = false;
  std::optional<int64_t> start_offset_ms;
};

struct ScriptSeries {
  Labels labels;
  // Written `labels@st`: the numbers are the start offsets, in seconds, for the next line.
  bool gives_start_offsets = false;
  std::vector<ScriptValue> values;
};

ScriptSeries ReadScriptSeries(std::string_view line);

}  // namespace millrace
