#include "model/regex_scope.h"

#include <algorithm>
#include <string>

#include <re2/re2.h>

namespace millrace::inline model {
namespace {

constexpr size_t kOwnRegexBudgetBytes = 64 << 20;

// RE2 keeps the compiled program and its DFA cache within a memory limit. Most expressions get the
// minimum. The maximum is RE2's default.
constexpr size_t kMinRegexBytes = 256 << 10;
constexpr size_t kMaxRegexBytes = 8 << 20;
// With less memory than this, RE2 might fall back from its DFA to a far slower matcher.
constexpr size_t kBytesPerInstruction = 1024;

// That limit does not bound RE2's syntax tree, in which \pL takes kilobytes. No program has room
// for this many large classes.
constexpr size_t kMaxUnicodeClasses = 1000;
constexpr size_t kTreeBytesPerUnicodeClass = 8 << 10;
constexpr size_t kTreeBytesPerByte = 128;

thread_local RegexScope* innermost_regex_scope = nullptr;

size_t CountUnicodeClasses(std::string_view expression) {
  size_t count = 0;
  for (size_t i = 0; i + 1 < expression.size(); ++i) {
    if (expression[i] != '\\') continue;
    ++i;
    count += expression[i] == 'p' || expression[i] == 'P';
  }
  return count;
}

// Go takes (?<name>x) for (?P<name>x), but RE2 only since 2023.
std::string WithOldGroupNames(std::string_view rest) {
  std::string out;
  const auto take = [&](size_t size) {
    out += rest.substr(0, size);
    rest.remove_prefix(std::min(size, rest.size()));
  };
  for (bool is_in_class = false; !rest.empty();) {
    if (!is_in_class && rest.starts_with("\\Q")) {
      take(rest.find("\\E"));
    } else if (rest[0] == '\\') {
      take(2);
    } else if (is_in_class) {
      const size_t name_end = rest.starts_with("[:") ? rest.substr(0, 12).find(":]") : rest.npos;
      is_in_class = rest[0] != ']';
      take(name_end != rest.npos ? name_end + 2 : 1);
    } else if (rest[0] == '[') {
      is_in_class = true;
      take(rest.starts_with("[^") ? 2 : 1);
      if (rest.starts_with(']')) take(1);
    } else if (rest.starts_with("(?<") && !rest.starts_with("(?<=") && !rest.starts_with("(?<!")) {
      take(2);
      out += 'P';
    } else {
      take(1);
    }
  }
  return out;
}

std::unique_ptr<RE2> CompileWithin(std::string_view expression, size_t bytes) {
  RE2::Options options;
  options.set_dot_nl(true);
  options.set_log_errors(false);
  options.set_max_mem(static_cast<int64_t>(bytes));
  return std::make_unique<RE2>(re2::StringPiece(expression.data(), expression.size()), options);
}

// The memory limit that an expression needs, given the result of compiling it with the minimum.
size_t BytesNeededBy(const RE2& regex) {
  if (regex.ok()) return std::min(regex.ProgramSize() * kBytesPerInstruction, kMaxRegexBytes);
  return regex.error_code() == RE2::ErrorPatternTooLarge ? kMaxRegexBytes : 0;
}

}  // namespace

RegexScope::RegexScope(MemoryBudget* memory, std::function<absl::Status()> keep_going)
    : own_(kOwnRegexBudgetBytes, "the regular expressions of one request"),
      reservation_(memory),
      keep_going_(std::move(keep_going)),
      outer_(std::exchange(innermost_regex_scope, this)) {}

RegexScope::RegexScope() : RegexScope(&own_, [] { return absl::OkStatus(); }) {}

RegexScope::~RegexScope() { innermost_regex_scope = outer_; }

absl::Status RegexScope::Charge(size_t bytes) {
  if (innermost_regex_scope == nullptr) return absl::OkStatus();
  MR_TRY(innermost_regex_scope->keep_going_());
  return innermost_regex_scope->reservation_.Grow(bytes);
}

absl::StatusOr<std::unique_ptr<RE2>> CompileRegex(std::string_view expression) {
  std::string respelled;
  if (expression.find("(?<") != expression.npos) {
    respelled = WithOldGroupNames(expression);
    expression = respelled;
  }
  const size_t classes = CountUnicodeClasses(expression);
  if (classes > kMaxUnicodeClasses) {
    return absl::InvalidArgumentError("pattern too large - over 1000 Unicode classes");
  }
  MR_TRY(RegexScope::Charge(kMinRegexBytes + classes * kTreeBytesPerUnicodeClass +
                            expression.size() * kTreeBytesPerByte));
  std::unique_ptr<RE2> regex = CompileWithin(expression, kMinRegexBytes);
  if (const size_t bytes = BytesNeededBy(*regex); bytes > kMinRegexBytes) {
    regex.reset();
    MR_TRY(RegexScope::Charge(bytes - kMinRegexBytes));
    regex = CompileWithin(expression, bytes);
  }
  if (!regex->ok()) return absl::InvalidArgumentError(regex->error());
  return regex;
}

}  // namespace millrace::inline model
