#include "gotemplate/functions.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "gotemplate/go_time.h"
#include "gotemplate/lexer.h"
#include "gotemplate/printer.h"
#include "gotemplate/workspace.h"

namespace millrace::gotemplate {
namespace {

const Function* FindIn(std::span<const Function> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Function::name);
  return found != table.end() ? &*found : nullptr;
}

template <typename T>
absl::Status RequireType(std::string_view name, const Value& value) {
  return std::holds_alternative<T>(value) ? absl::OkStatus() : WrongType(name, value);
}

absl::Status ConvertToFloat(Value& value) {
  if (const auto* integer = std::get_if<Integer>(&value)) {
    value = integer->type == Integer::kDuration ? DurationIn(kSecondNs, integer->number)
                                                : static_cast<double>(integer->number);
  } else if (const auto* text = std::get_if<std::string_view>(&value)) {
    const std::optional<double> number = ParseGoFloat(*text);
    if (!number)
      return absl::InvalidArgumentError(Cat(Quote(text->substr(0, 99)), " is no number"));
    value = *number;
  }
  return RequireType<double>("a number", value);
}

absl::Status Convert(char parameter, Value& value) {
  switch (parameter) {
    case 's':
      return RequireType<std::string_view>("a string", value);
    case 't':
      return RequireType<Moment>("a time", value);
    case 'v':
      return RequireType<Samples>("a query's result", value);
    case 'e':
      return RequireType<const Sample*>("a sample", value);
    case 'f':
      return ConvertToFloat(value);
    case 'i':
      // Go takes a constant such as 6e10 for an integer.
      if (const auto* number = std::get_if<double>(&value);
          number != nullptr && std::abs(*number) < 0x1p63 && *number == std::trunc(*number)) {
        value = Integer{static_cast<int64_t>(*number)};
      }
      return RequireType<Integer>("an integer", value);
    default:
      return absl::OkStatus();
  }
}

Result CheckAndRun(const Function& function, std::span<Value> arguments, Workspace& workspace) {
  const bool takes_more = function.parameters.ends_with('*');
  const size_t count = function.parameters.size() - takes_more;
  if (arguments.size() < count || (arguments.size() > count && !takes_more)) {
    return absl::InvalidArgumentError(Cat("expected ", takes_more ? "at least " : "", count,
                                          " arguments; got ", arguments.size()));
  }
  for (size_t i = 0; i < count; ++i) MR_TRY(Convert(function.parameters[i], arguments[i]));
  return function.run({arguments, workspace});
}

Result StringMethod(const Invocation& call) {
  std::string text;
  Printer(text, call.workspace.max_text_bytes()).Show(call.arguments[0]);
  return call.workspace.Keep(std::move(text));
}

}  // namespace

const Function* FindFunction(std::string_view name) {
  const Function* builtin = FindIn(BuiltinFunctions(), name);
  return builtin != nullptr ? builtin : FindIn(PrometheusFunctions(), name);
}

const Function* FindMethod(const Value& owner, std::string_view name) {
  static constexpr Function kString = {"String", "a", StringMethod};
  if (name == kString.name && OwnText(owner)) return &kString;
  if (std::holds_alternative<Moment>(owner)) return FindIn(TimeMethods(), name);
  const auto* integer = std::get_if<Integer>(&owner);
  const bool is_duration = integer != nullptr && integer->type == Integer::kDuration;
  return is_duration ? FindIn(DurationMethods(), name) : nullptr;
}

Result Call(const Function& function, std::span<Value> arguments, Workspace& workspace) {
  MR_TRY(workspace.Step());
  Result result = CheckAndRun(function, arguments, workspace);
  if (!result.ok()) return Annotate(result.status(), Cat("error calling ", function.name));
  return result;
}

}  // namespace millrace::gotemplate
