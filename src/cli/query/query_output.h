#pragma once

// A query's answer for a terminal or a spreadsheet. Neither takes a label's text for a command.

#include <string>
#include <string_view>

#include "cli/query/query_answer.h"

namespace millrace::cli {

// Spells control characters as \u001b. In JSON, only those that a string may hold as they are.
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
