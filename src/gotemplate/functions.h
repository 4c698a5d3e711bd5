#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "gotemplate/value.h"

namespace millrace::gotemplate {

class Workspace;

// The arguments of a call, which have the types that its function declares.
struct Invocation {
  std::string_view text(size_t i) const { return std::get<std::string_view>(arguments[i]); }
  int64_t integer(size_t i) const { return std::get<Integer>(arguments[i]).number; }
  double number(size_t i) const { return std::get<double>(arguments[i]); }
  Moment moment(size_t i) const { return std::get<Moment>(arguments[i]); }
  Samples samples(size_t i) const { return std::get<Samples>(arguments[i]); }
  const Sample& sample(size_t i) const { return *std::get<const Sample*>(arguments[i]); }

  Arguments arguments;
  Workspace& workspace;
};

using Result = absl::StatusOr<Value>;

struct Function {
  std::string_view name;
  // A letter for each parameter: `a` is any value, `s` a string, `i` an integer or a duration, `t`
  // a time, `v` a query's answer and `e` one of its samples. `f` is a float, to which an integer, a
  // duration or a string is converted. A final `*` takes any further values.
  std::string_view parameters;
  Result (*run)(const Invocation& call);
  // For `and` and `or`: the first argument with this truth is the result, and later ones are not
  // evaluated.
  std::optional<bool> stops_at;
};

// These return null for an unknown name. A method's first argument is its owner.
const Function* FindFunction(std::string_view name);
const Function* FindMethod(const Value& owner, std::string_view name);

// Checks and converts the arguments, and runs the function. Errors name it.
Result Call(const Function& function, std::span<Value> arguments, Workspace& workspace);

std::span<const Function> BuiltinFunctions();
std::span<const Function> PrometheusFunctions();
std::span<const Function> TimeMethods();
std::span<const Function> DurationMethods();

// As in a URL's query: a space becomes a plus sign.
std::string EscapeForQuery(std::string_view text);

}  // namespace millrace::gotemplate
