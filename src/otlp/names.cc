#include "otlp/names.h"

#include <algorithm>
#include <span>
#include <vector>

#include <absl/strings/ascii.h>

namespace millrace::otlp {
namespace {

using UnitWord = std::pair<std::string_view, std::string_view>;

// "tibibytes" is how Prometheus spells it.
constexpr UnitWord kUnitWords[] = {{"ns", "nanoseconds"},  {"us", "microseconds"},
                                   {"ms", "milliseconds"}, {"s", "seconds"},
                                   {"min", "minutes"},     {"h", "hours"},
                                   {"d", "days"},          {"By", "bytes"},
                                   {"KBy", "kilobytes"},   {"MBy", "megabytes"},
                                   {"GBy", "gigabytes"},   {"TBy", "terabytes"},
                                   {"KiBy", "kibibytes"},  {"MiBy", "mebibytes"},
                                   {"GiBy", "gibibytes"},  {"TiBy", "tibibytes"},
                                   {"A", "amperes"},       {"Cel", "celsius"},
                                   {"g", "grams"},         {"Hz", "hertz"},
                                   {"J", "joules"},        {"m", "meters"},
                                   {"V", "volts"},         {"W", "watts"},
                                   {"%", "percent"},       {"1", ""}};
constexpr UnitWord kDivisorWords[] = {{"s", "second"}, {"m", "minute"}, {"h", "hour"}, {"d", "day"},
                                      {"w", "week"},   {"mo", "month"}, {"y", "year"}};

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == ':'; }
bool IsNameCharacter(char c) { return IsWordCharacter(c) || c == '_'; }
bool IsOnlyUnderscores(std::string_view name) { return name.find_first_not_of('_') == name.npos; }

// One side of a unit's slash. An annotation, as in {request}, gives nothing.
std::string WordFor(std::string_view code, std::span<const UnitWord> words) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace(ToAbsl(code));
  code = {trimmed.data(), trimmed.size()};
  if (code.find_first_of("{}") != code.npos) return "";
  const auto known = std::ranges::find(words, code, &UnitWord::first);
  return std::string(known == words.end() ? code : known->second);
}

// For By/s these are "bytes" and "per_second". Either may be empty.
struct UnitSuffixes {
  explicit UnitSuffixes(std::string_view unit) {
    const size_t slash = unit.find('/');
    amount = WordFor(unit.substr(0, slash), kUnitWords);
    if (slash != unit.npos) per = WordFor(unit.substr(slash + 1), kDivisorWords);
    if (!per.empty()) per.insert(0, "per_");
  }

  std::string amount;
  std::string per;
};

// The runs of characters that `keeps` accepts.
std::vector<std::string> SplitIntoWords(std::string_view text, bool (*keeps)(char)) {
  std::vector<std::string> words;
  for (const auto* at = text.begin(); (at = std::find_if(at, text.end(), keeps)) != text.end();) {
    const auto* const end = std::find_if_not(at, text.end(), keeps);
    words.emplace_back(std::exchange(at, end), end);
  }
  return words;
}

std::string JoinWords(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text.append(text.empty() ? "" : "_").append(word);
  return text;
}

// Each run of other characters becomes one underscore, except at the start.
std::string EscapeUnit(std::string_view word) {
  std::string escaped = JoinWords(SplitIntoWords(word, IsWordCharacter));
  if (!escaped.empty() && !IsWordCharacter(word.back())) escaped += '_';
  return escaped;
}

void TrimLastUnderscore(std::string& text) {
  if (text.ends_with('_')) text.pop_back();
}

// The word that ends the name of such a metric, if any.
std::string_view TypeSuffix(const MetricHeader& metric) {
  if (metric.is_counter()) return "total";
  return metric.kind == MetricKind::kGauge && metric.unit == "1" ? "ratio" : "";
}

std::string EscapedNameWithSuffixes(const MetricHeader& metric) {
  std::vector<std::string> words = SplitIntoWords(metric.name, IsWordCharacter);
  const UnitSuffixes unit(metric.unit);
  std::string amount = EscapeUnit(unit.amount);
  std::string per = EscapeUnit(unit.per);
  TrimLastUnderscore(per);
  const bool has_per = per.size() > std::string_view("per").size();
  if (std::ranges::find(words, amount) != words.end()) amount.clear();
  if (has_per) TrimLastUnderscore(amount);
  if (!amount.empty()) words.push_back(amount);
  if (has_per) words.push_back(per);
  if (const std::string_view last = TypeSuffix(metric); !last.empty()) {
    std::erase(words, last);
    words.emplace_back(last);
  }
  return JoinWords(words);
}

std::string UnescapedNameWithSuffixes(const MetricHeader& metric) {
  const UnitSuffixes unit(metric.unit);
  const std::string_view last = TypeSuffix(metric);
  std::string name(metric.name);
  // A suffix that the name has already goes, with the character before it, and comes back in order.
  for (const std::string_view suffix : {last, std::string_view(unit.per)}) {
    if (!suffix.empty() && name.ends_with(suffix) && name.size() > suffix.size() + 1)
      name.resize(name.size() - suffix.size() - 1);
  }
  if (!name.ends_with(unit.amount)) name += "_" + unit.amount;
  for (const std::string_view suffix : {std::string_view(unit.per), last}) {
    if (!suffix.empty()) name.append("_").append(suffix);
  }
  return name;
}

// An underscore for each character that is not a letter or a digit, or for each run of them.
std::string EscapeLabelName(std::string_view key, bool joins_runs) {
  std::string name;
  for (size_t i = 0; i < key.size(); ++i) {
    const bool continues_character = i > 0 && (key[i] & 0xc0) == 0x80;
    if (absl::ascii_isalnum(key[i])) {
      name += key[i];
    } else if (!continues_character && !(joins_runs && name.ends_with('_'))) {
      name += '_';
    }
  }
  return name;
}

absl::Status NothingLeftOf(std::string_view what, std::string_view name) {
  return absl::FailedPreconditionError(
      Cat("the ", what, " ", Quote(name.substr(0, 128)), " has no ASCII letter or digit"));
}

}  // namespace

absl::StatusOr<std::string> TranslateMetricName(const MetricHeader& metric,
                                                const Settings& settings) {
  if (metric.name.empty()) return absl::FailedPreconditionError("the metric has no name");
  if (!settings.escapes_names)
    return settings.adds_suffixes ? UnescapedNameWithSuffixes(metric) : std::string(metric.name);
  const std::string name = settings.adds_suffixes
                               ? EscapedNameWithSuffixes(metric)
                               : JoinWords(SplitIntoWords(metric.name, IsNameCharacter));
  if (IsOnlyUnderscores(name) && name != metric.name)
    return NothingLeftOf("metric name", metric.name);
  return absl::ascii_isdigit(name[0]) ? "_" + name : name;
}

std::string TranslateUnit(std::string_view unit) {
  const UnitSuffixes suffixes(unit);
  std::string text = EscapeUnit(suffixes.amount);
  if (!suffixes.per.empty()) text += (text.empty() ? "" : "_") + EscapeUnit(suffixes.per);
  TrimLastUnderscore(text);
  return text;
}

absl::StatusOr<std::string> TranslateLabelName(std::string_view key, const Settings& settings) {
  if (!settings.escapes_names) return std::string(key);
  const bool joins_runs = !settings.label_name_preserve_multiple_underscores;
  const bool is_reserved = key.size() >= 4 && key.starts_with("__") && key.ends_with("__");
  std::string name =
      is_reserved ? Cat("__", EscapeLabelName(key.substr(2, key.size() - 4), joins_runs), "__")
                  : EscapeLabelName(key, joins_runs);
  if (!name.empty() && absl::ascii_isdigit(name[0])) return "key_" + name;
  if (settings.label_name_underscore_sanitization && name.starts_with('_') &&
      !name.starts_with("__")) {
    return "key" + name;
  }
  if (IsOnlyUnderscores(name)) return NothingLeftOf("attribute key", key);
  return name;
}

}  // namespace millrace::otlp
