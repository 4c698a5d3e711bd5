#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "model/matcher.h"

namespace millrace {

// Parses a PromQL series selector: up, up{job=~"a|b"} or {"any.name", "k8s.pod"!=""}.
// Returns InvalidArgument with the column of the fault.
absl::StatusOr<Selector> ParseSelector(std::string_view text);

// Text that ParseSelector() reads back.
std::string FormatSelector(const Selector& selector);

}  // namespace millrace
