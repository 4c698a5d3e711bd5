#pragma once

#include <ostream>
#include <string_view>

#include "model/labels.h"
#include "model/matcher.h"

namespace millrace::inline model {

// Labels from text such as up{job="api"}, sorted by name. Throws on bad text, which fails the test.
Labels LabelsOf(std::string_view text);

// A selector from text such as up{job=~"a|b"}. Throws likewise.
Selector SelectorOf(std::string_view text);

void PrintTo(const Labels& labels, std::ostream* out);

}  // namespace millrace::inline model
