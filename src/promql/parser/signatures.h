#pragma once

// The types of PromQL, and the names and argument types of its functions.

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

namespace millrace::promql {

enum class ValueType : uint8_t { kScalar, kVector, kMatrix, kString };

// "scalar", "vector", "matrix" or "string", as in the HTTP API.
std::string_view NameOf(ValueType type);
// The name in error messages, where kVector is "instant vector" and kMatrix "range vector".
std::string_view Describe(ValueType type);

struct FunctionSignature {
  std::string_view name;
  std::initializer_list<ValueType> arguments;
  // If not 0, the last argument may be left out, or given this many times; -1 has no limit.
  int variadic = 0;
  ValueType result = ValueType::kVector;
  bool experimental = false;
};

// Sorted by name.
std::span<const FunctionSignature> AllFunctions();
// Null if there is none of that name.
const FunctionSignature* FindFunction(std::string_view name);

}  // namespace millrace::promql
