#pragma once

// The values that a template computes with. All are views: of the program, of the context, or of
// what the Workspace keeps until the expansion ends.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include <absl/time/time.h>

#include "gotemplate/template.h"

namespace millrace::gotemplate {

struct Nil {};

// Go's integer types differ here only in how they print, and in their methods.
struct Integer {
  enum Type : uint8_t { kInt, kInt32, kInt64, kByte, kDuration, kMonth, kWeekday };

  int64_t number = 0;  // Of a duration, in nanoseconds.
  Type type = kInt;
};

struct Moment {
  absl::Time time;
  bool is_local = false;
};

// The answer to a query. sortByLabel sorts it in place, as in Prometheus.
using Samples = std::span<const Sample*>;

struct ArgumentMap;

// A `const Context*` is the dot of the main template.
using Value =
    std::variant<Nil, bool, Integer, double, std::string_view, Moment, LabelsView, Samples,
                 const Sample*, const promql::FloatHistogram*, const ArgumentMap*, const Context*>;

// What `args` returns.
struct ArgumentMap {
  std::map<std::string, Value, std::less<>> entries;
};

using Arguments = std::span<const Value>;

// Go's name for the type.
std::string_view TypeName(const Value& value);

// False for nil, false, zero and whatever is empty.
bool IsTrue(const Value& value);

// The float or the histogram.
Value ValueOf(const Sample& sample);
Value ValueOf(const Context& context);

// The value under `key`, if `map` is labels or arguments. A missing label is empty.
std::optional<Value> LookUp(const Value& map, std::string_view key);

// The members of a map, in the order of their keys, or of a struct. Empty for other values.
std::vector<std::pair<std::string_view, Value>> MembersOf(const Value& value);

// InvalidArgument, as in "expected string; got float64".
absl::Status WrongType(std::string_view expected, const Value& got);

}  // namespace millrace::gotemplate
