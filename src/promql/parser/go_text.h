#pragma once

// Text and numbers as Go writes and reads them, which shows in Prometheus's labels and messages.

#include <optional>
#include <string>
#include <string_view>

#include "base/utf8.h"
#include "model/labels.h"

namespace millrace::promql {

// False for controls, spaces other than ' ', format marks and private use.
bool IsPrintable(char32_t code);

// Go's %q.
std::string GoQuote(std::string_view text, char quote = '"');

// The shortest digits that read back: with an exponent below 1e-4 and from 1e6, as Go's %g; or
// never with one, as its 'f' format.
std::string GoGeneralFloat(double value);
std::string GoPlainFloat(double value);

// Empty unless all of `text` is a decimal number in range, an infinity or NaN.
std::optional<double> GoParseFloat(std::string_view text);

// The name, in quotes unless it is a classic one.
std::string GoLabelName(std::string_view name);
// As in {__name__="up", job="api"}.
std::string GoLabelSet(LabelsView labels);

// As in "2:7". Both count from 1, the column in bytes.
std::string LineAndColumn(std::string_view text, size_t offset);

}  // namespace millrace::promql
