#include "formats/queries/grafana_variables.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "base/text.h"

namespace millrace::formats {
namespace {

struct VariableUse {
  size_t size = 0;  // Zero if there is none.
  std::string_view name;
  std::string_view format;
};

// The use with which `text` starts.
VariableUse FindVariableUse(std::string_view text) {
  const std::string_view close = text.starts_with("${") ? "}" : text.starts_with("[[") ? "]]" : "";
  if (close.empty() && !text.starts_with('$')) return {};
  std::string_view rest = text.substr(close.empty() ? 1 : 2);
  const auto take_word = [&] {
    const auto is_part = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_part));
    rest.remove_prefix(word.size());
    return word;
  };
  VariableUse use = {.name = take_word()};
  if (!close.empty() && rest.starts_with(':')) {
    rest.remove_prefix(1);
    use.format = take_word();
  }
  if (rest.starts_with(close)) use.size = text.size() - rest.size() + close.size();
  return use;
}

// A regular expression for any of `values`, as it stands between PromQL's quotes.
std::string PatternOfValues(const std::vector<std::string>& values) {
  std::string pattern;
  for (const std::string& value : values) {
    if (&value != &values.front()) pattern += '|';
    for (const char c : value) {
      if (std::string_view(R"(\^$*+?.()|[]{})").find(c) != std::string_view::npos)
        pattern += R"(\\)";
      if (c == '\\' || c == '"') pattern += '\\';
      pattern += c;
    }
  }
  return values.size() > 1 ? Cat("(", pattern, ")") : pattern;
}

}  // namespace

GrafanaVariables::GrafanaVariables(const DocumentNode& declared, const VariableValues& given,
                                   QueryTimes times) {
  // Grafana assumes this scrape interval unless the data source gives another.
  constexpr int64_t kScrapeMs = 15 * kSecondMs;
  const int64_t range_ms = WrappingSub(times.range.max, times.range.min);
  const int64_t rate_ms = std::max(SaturatingAdd(times.step_ms, kScrapeMs), 4 * kScrapeMs);
  for (const auto& [name, ms] : {std::pair("__interval", times.step_ms),
                                 {"__rate_interval", rate_ms},
                                 {"__range", std::max(range_ms, times.step_ms)}}) {
    variables_[name].values = {FormatDuration(ms)};
    variables_[Cat(name, "_ms")].values = {Cat(ms)};
    variables_[Cat(name, "_s")].values = {Cat(ms / kSecondMs)};
  }
  variables_["__from"].values = {Cat(times.range.min)};
  variables_["__to"].values = {Cat(times.range.max)};
  for (const auto& [name, values] : given) variables_[name] = {values, values.size() > 1};
  for (const DocumentNode& one : declared.children)
    Declare(one["spec"].children.empty() ? one : one["spec"], given, times.step_ms);
}

void GrafanaVariables::Declare(const DocumentNode& declared, const VariableValues& given,
                               int64_t step_ms) {
  const std::string& name = declared["name"].text;
  Variable& variable = variables_[name];
  const bool has_all = declared["includeAll"].text == "true";
  variable.is_pattern |= has_all || declared["multi"].text == "true";
  if (given.contains(name)) return;

  const DocumentNode& current = declared["current"]["value"];
  std::vector<std::string>& values = variable.values = {};
  for (const DocumentNode& item : current.children) values.push_back(item.text);
  if (!current.text.empty()) values.push_back(current.text);
  // A dashboard that was exported for sharing has no current values.
  if (const std::string& type = declared["type"].text;
      values.empty() && !has_all && !declared["query"].text.empty() &&
      (type == "constant" || type == "textbox" || type == "custom" || type == "interval")) {
    const std::string& choices = declared["query"].text;
    const bool is_list = type == "custom" || type == "interval";
    values.push_back(is_list ? choices.substr(0, choices.find(',')) : choices);
  }
  if (values.empty() ? has_all : values[0] == "$__all") {
    const std::string& all = declared["allValue"].text;
    variable = {.values = {all.empty() ? ".*" : all}, .is_all = true};
  } else if (!values.empty() && values[0].starts_with("$__auto")) {
    values = {FormatDuration(step_ms)};
  }
}

absl::StatusOr<std::string> GrafanaVariables::Expand(std::string_view query) const {
  std::string out;
  constexpr size_t kMaxExpandedBytes = 1 << 20;
  while (!query.empty()) {
    if (out.size() > kMaxExpandedBytes)
      return absl::InvalidArgumentError(Cat("the query is over ", kMaxExpandedBytes, " bytes"));
    const VariableUse use = FindVariableUse(query);
    const auto found =
        use.size > 0 && !use.name.empty() ? variables_.find(use.name) : variables_.end();
    if (found == variables_.end()) {
      out += query.front();
      query.remove_prefix(1);
      continue;
    }
    query.remove_prefix(use.size);
    const auto& [values, is_pattern, is_all] = found->second;
    if (values.empty()) {
      return absl::InvalidArgumentError(
          Cat("the dashboard saves no value of $", use.name, "; give --var=", use.name, "=VALUE"));
    }
    if (is_all) {
      out += values[0];
    } else if (use.format == "regex" || (use.format.empty() && (is_pattern || values.size() > 1))) {
      out += PatternOfValues(values);
    } else {
      out += absl::StrJoin(values, use.format == "pipe" ? "|" : ",");
    }
  }
  return out;
}

}  // namespace millrace::formats
