#include "cli/query/query_output.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <absl/strings/str_format.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/csv/csv_header.h"
#include "formats/csv/csv_record.h"
#include "promql/parser/go_text.h"

namespace millrace::cli {
namespace {

using TextRow = std::vector<std::string>;

std::set<std::string_view> LabelNamesOf(const QueryAnswer& answer) {
  std::set<std::string_view> names;
  for (const AnsweredSeries& series : answer.series) {
    for (const LabelView& label : series.labels.view()) names.insert(label.name);
  }
  return names;
}

// The first row is the header.
std::vector<TextRow> TableRows(const QueryAnswer& answer) {
  const std::set<std::string_view> names = LabelNamesOf(answer);
  std::vector<TextRow> rows(1);
  if (answer.is_matrix) rows[0].emplace_back("timestamp");
  for (const std::string_view name : names) rows[0].push_back(EscapeControls(name));
  rows[0].emplace_back("value");
  for (const AnsweredSeries& series : answer.series) {
    TextRow row(answer.is_matrix ? 1 : 0);
    for (const std::string_view name : names)
      row.push_back(EscapeControls(LabelValue(series.labels.view(), name)));
    for (const AnswerPoint& point : series.points) {
      if (answer.is_matrix) row[0] = FormatTime(point.time);
      rows.emplace_back(row).push_back(EscapeControls(point.text));
    }
  }
  return rows;
}

struct PlotPoint {
  double time;
  double value;
};

// A grid in which each cell shows the last series that was drawn through it.
class Plot {
 public:
  static constexpr std::array<std::string_view, 8> kMarks = {"•", "+", "x", "o",
                                                             "#", "*", "=", "%"};

  Plot(std::span<const std::vector<PlotPoint>> lines, PlotStyle style)
      : style_(style),
        columns_(std::clamp<size_t>(style.width, 64, 250) - kAxisWidth - 3),
        cells_(kRows * columns_, kBlank) {
    for (const auto& line : lines) {
      for (const PlotPoint& point : line) {
        low_ = {std::min(low_.time, point.time), std::min(low_.value, point.value)};
        high_ = {std::max(high_.time, point.time), std::max(high_.value, point.value)};
      }
    }
    for (size_t line = 0; line < lines.size(); ++line) {
      for (const PlotPoint& point : lines[line]) {
        const size_t row = Place(point.value, low_.value, high_.value, kRows);
        cells_[row * columns_ + Place(point.time, low_.time, high_.time, columns_)] = line;
      }
    }
  }

  std::string Mark(size_t line) const {
    if (line == kBlank) return " ";
    return style_.color ? Cat("\x1b[", 31 + line % 6, "m", kMarks[line], "\x1b[0m")
                        : Cat(kMarks[line]);
  }

  std::string Draw() const {
    std::string out;
    for (size_t row = kRows; row-- > 0;) {
      const double level =
          std::lerp(low_.value, high_.value, static_cast<double>(row) / (kRows - 1));
      out += row % 4 == 0 ? absl::StrFormat("%*.6g ┤", kAxisWidth, level) : Margin() + "│";
      for (size_t column = 0; column < columns_; ++column)
        out += Mark(cells_[row * columns_ + column]);
      out.erase(out.find_last_not_of(' ') + 1);
      out += '\n';
    }
    out += Margin() + "└";
    for (size_t column = 0; column < columns_; ++column) out += "─";
    const std::string first = FormatTime(std::llround(low_.time));
    return out + absl::StrFormat("\n%s %s%*s\n", Margin(), first, columns_ - first.size(),
                                 FormatTime(std::llround(high_.time)));
  }

 private:
  static constexpr size_t kRows = 17;
  static constexpr int kAxisWidth = 12;
  static constexpr size_t kBlank = SIZE_MAX;

  static std::string Margin() { return std::string(kAxisWidth + 1, ' '); }
  // Halved first, so that the span of two huge values stays finite.
  static size_t Place(double at, double low, double high, size_t count) {
    const double span = high / 2 - low / 2;
    if (span == 0) return count / 2;
    return std::lround((at / 2 - low / 2) / span * static_cast<double>(count - 1));
  }

  const PlotStyle style_;
  const size_t columns_;
  std::vector<size_t> cells_;
  PlotPoint low_ = {HUGE_VAL, HUGE_VAL};
  PlotPoint high_ = {-HUGE_VAL, -HUGE_VAL};
};

}  // namespace

std::string EscapeControls(std::string_view text, bool in_json) {
  std::string safe;
  while (!text.empty()) {
    const auto [code, size] = FirstRune(text);
    const bool turns_text =
        (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    if ((code < 0x20 && !in_json) || (code >= 0x7f && code < 0xa0) || turns_text) {
      absl::StrAppendFormat(&safe, "\\u%04x", static_cast<uint32_t>(code));
    } else {
      AppendUtf8(code, safe);
    }
    text.remove_prefix(size);
  }
  return safe;
}

std::string AnswerAsTable(const QueryAnswer& answer) {
  if (answer.series.empty()) return "no series\n";
  const std::vector<TextRow> rows = TableRows(answer);
  std::vector<size_t> widths(rows[0].size());
  for (const TextRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], CountCharacters(row[i]));
  }
  std::string table;
  for (const TextRow& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      table.append(row[i]).append(widths[i] + 2 - CountCharacters(row[i]), ' ');
    }
    table += row.back() + '\n';
  }
  return table;
}

std::string AnswerAsCsv(const QueryAnswer& answer, bool for_terminal) {
  const auto append = [for_terminal](std::string_view text, std::string& line) {
    line += ',';
    formats::AppendCsvCell(for_terminal ? EscapeControls(text) : text, line);
  };
  const std::set<std::string_view> names = LabelNamesOf(answer);
  std::string csv = "timestamp";
  for (const std::string_view name : names) append(formats::CsvColumnOfLabel(name), csv);
  csv += ",value\n";
  for (const AnsweredSeries& series : answer.series) {
    std::string cells;
    for (const std::string_view name : names) append(LabelValue(series.labels.view(), name), cells);
    for (const AnswerPoint& point : series.points) {
      csv += FormatTime(point.time) + cells;
      const std::optional<double> value =
          point.is_number ? promql::GoParseFloat(point.text) : std::nullopt;
      if (value) {
        csv += Cat(",", std::isinf(*value) ? formats::CsvInfinity(*value < 0) : point.text);
      } else {
        append(point.text, csv);
      }
      csv += '\n';
    }
  }
  return csv;
}

std::string AnswerAsPlot(const QueryAnswer& answer, PlotStyle style) {
  std::vector<std::vector<PlotPoint>> lines(std::min(answer.series.size(), Plot::kMarks.size()));
  for (size_t line = 0; line < lines.size(); ++line) {
    for (const AnswerPoint& point : answer.series[line].points) {
      const double value = promql::GoParseFloat(point.text).value_or(HUGE_VAL);
      if (std::isfinite(value)) lines[line].push_back({static_cast<double>(point.time), value});
    }
  }
  if (std::ranges::all_of(lines, &std::vector<PlotPoint>::empty)) return AnswerAsTable(answer);
  const Plot plot(lines, style);
  std::string out = plot.Draw();
  for (size_t line = 0; line < lines.size(); ++line) {
    const AnsweredSeries& series = answer.series[line];
    out += Cat(plot.Mark(line), " ", EscapeControls(FormatLabels(series.labels.view())),
               lines[line].empty() ? "  (no number to draw)\n" : "\n");
  }
  if (answer.series.size() == lines.size()) return out;
  return Cat(out, answer.series.size() - lines.size(),
             " more series are not drawn; --format table shows all\n");
}

}  // namespace millrace::cli
