#pragma once

#include <string>
#include <string_view>

#include "model/matcher.h"

namespace millrace::inline model {

// The operator, as in "=~".
std::string_view NameOf(MatchType type);

// Text that ParseSelector() of promql/parser/parser.h reads back, as in {__name__="up",
// job=~"a|b"}. The manifest stores a checksum of this text, so its spelling must never change.
std::string FormatSelector(const Selector& selector);

}  // namespace millrace::inline model
