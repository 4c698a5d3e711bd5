#pragma once

// Formats a query's answer for a terminal or a spreadsheet. Label text is escaped, so that neither
// runs it as a control sequence or a formula.

#include <string>
#include <string_view>

#include "cli/query/query_answer.h"

namespace millrace::cli {

// Writes control characters as in \u001b. With `in_json`, escapes only those that JSON allows
// unescaped.
std::string EscapeControls(std::string_view text, bool in_json = false);

std::string AnswerAsTable(const QueryAnswer& answer);

// A row for each point: timestamp, a column for each label, value. The cells are those of an
// export, but for a terminal control characters are escaped.
std::string AnswerAsCsv(const QueryAnswer& answer, bool for_terminal);

struct PlotStyle {
  size_t width = 100;
  bool color = false;
};

// Draws the first few series, and lists them. An answer without a finite number becomes a table.
std::string AnswerAsPlot(const QueryAnswer& answer, PlotStyle style);

}  // namespace millrace::cli
