#include "script.h"

#include <cmath>
#include <stdexcept>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "base/text.h"
#include "promql/parser/go_text.h"
#include "promql/parser/lexer.h"

namespace millrace {
namespace {

int64_t Milliseconds(const std::string& text) {
  const absl::StatusOr<int64_t> ms = ParseDurationMs(text);
  if (!ms.ok()) throw std::invalid_argument(ms.status().ToString());
  return *ms;
}

class ScriptReader {
 public:
  explicit ScriptReader(const std::string& text) : lines_(absl::StrSplit(text, '\n')) {
    for (std::string& line : lines_) {
      absl::StripAsciiWhitespace(&line);
      if (line.starts_with('#')) line.clear();
    }
    lines_.emplace_back();
  }

  std::vector<ScriptCommand> Read() try {
    std::vector<ScriptCommand> commands;
    for (; at_ < lines_.size(); ++at_) {
      if (!lines_[at_].empty()) commands.push_back(Command(lines_[at_]));
    }
    return commands;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(Cat("line ", at_ + 1, ": ", error.what()));
  }

 private:
  ScriptCommand Command(const std::string& line) {
    static const RE2 load(R"(load(_with_nhcb)?\s+(\S+))");
    static const RE2 instant(R"(eval(_fail)?\s+instant\s+at\s+(\S+)\s+(.+))");
    static const RE2 range(
        R"(eval(_fail)?\s+range\s+from\s+(\S+)\s+to\s+(\S+)\s+step\s+(\S+)\s+(.+))");
    std::string suffix, start, end, step;
    if (line == "clear") return ClearCommand();
    if (RE2::FullMatch(line, load, &suffix, &step))
      return Load(Milliseconds(step), !suffix.empty());
    EvalCommand eval = {.line = at_ + 1};
    if (RE2::FullMatch(line, instant, &suffix, &end, &eval.query)) {
      eval.steps = {Milliseconds(end), Milliseconds(end), 0};
    } else if (RE2::FullMatch(line, range, &suffix, &start, &end, &step, &eval.query)) {
      eval.is_range = true;
      eval.type = promql::ValueType::kMatrix;
      eval.steps = {Milliseconds(start), Milliseconds(end), Milliseconds(step)};
    } else {
      throw std::invalid_argument(Cat("unknown directive ", Quote(line)));
    }
    if (!suffix.empty()) eval.error.patterns.emplace_back();
    while (!lines_[++at_].empty()) Expectation(lines_[at_], eval);
    return eval;
  }

  LoadCommand Load(int64_t step_ms, bool derives_custom_buckets) {
    LoadCommand load = {step_ms, derives_custom_buckets};
    while (!lines_[++at_].empty()) {
      ScriptSeries series = ReadScriptSeries(lines_[at_]);
      if (series.gives_start_offsets) series = WithStartOffsets(series, lines_[++at_]);
      // A series that is listed twice keeps only its last line.
      std::erase_if(load.series, [&](const ScriptSeries& s) { return s.labels == series.labels; });
      load.series.push_back(std::move(series));
    }
    return load;
  }

  static ScriptSeries WithStartOffsets(const ScriptSeries& offsets, const std::string& line) {
    ScriptSeries series = ReadScriptSeries(line);
    if (series.labels != offsets.labels || series.values.size() != offsets.values.size()) {
      throw std::invalid_argument("the samples do not match the @st line before them");
    }
    for (size_t i = 0; i < series.values.size(); ++i) {
      if (offsets.values[i].is_gap) continue;
      series.values[i].start_offset_ms = std::llround(offsets.values[i].number * 1000);
    }
    return series;
  }

  static void Expectation(const std::string& line, EvalCommand& eval) {
    static const RE2 texts(R"(expect\s+(no_)?(fail|warn|info)(?:\s+(msg|regex):\s*(.+))?)");
    static const RE2 matrix(R"(expect range vector from (\S+) to (\S+) step (\S+))");
    static const RE2 string("expect string ([\"`].*)");
    std::string negation, kind, form, text, start, end, step;
    if (RE2::FullMatch(line, texts, &negation, &kind, &form, &text)) {
      ExpectedTexts& expected = kind == "fail"   ? eval.error
                                : kind == "warn" ? eval.warnings
                                                 : eval.infos;
      expected.none = !negation.empty();
      if (expected.none) return;
      expected.patterns.push_back(form == "msg" ? Cat("^", RE2::QuoteMeta(text), "$") : text);
    } else if (RE2::FullMatch(line, matrix, &start, &end, &step)) {
      eval.type = promql::ValueType::kMatrix;
      eval.steps = {Milliseconds(start), Milliseconds(end), Milliseconds(step)};
    } else if (RE2::FullMatch(line, string, &text)) {
      eval.type = promql::ValueType::kString;
      eval.text = promql::QueryLexer(text).Next().value;
    } else if (line == "expect ordered") {
      eval.is_ordered = true;
    } else if (line.starts_with("expect ") || line.starts_with("expected_")) {
      throw std::invalid_argument(Cat("unknown directive ", Quote(line)));
    } else if (const std::optional<double> number = promql::GoParseFloat(line)) {
      eval.type = promql::ValueType::kScalar;
      eval.series.push_back({.values = {{.number = *number}}});
    } else {
      eval.series.push_back(ReadScriptSeries(line));
    }
  }

  std::vector<std::string> lines_;
  size_t at_ = 0;
};

}  // namespace

std::vector<ScriptCommand> ReadScript(const std::string& text) { return ScriptReader(text).Read(); }

}  // namespace millrace
