#pragma once

// A few bytes of a regular expression can take megabytes and a tenth of a second to compile, so the
// size of a request is no bound on what its expressions cost.

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "base/memory_budget.h"

namespace re2 {
class RE2;
}

namespace millrace::inline model {

// While it lives, each regular expression that this thread compiles, by whatever parser, is charged
// to a budget, and is preceded by a call of `keep_going`. The charges stand until it ends.
class RegexScope {
 public:
  RegexScope(MemoryBudget* memory, std::function<absl::Status()> keep_going);
  // With a small budget of its own, for a thread that others wait for.
  RegexScope();
  ~RegexScope();
  RegexScope(const RegexScope&) = delete;
  RegexScope& operator=(const RegexScope&) = delete;

  // Charges the thread's innermost scope, if it has one. Never fails with InvalidArgument.
  static absl::Status Charge(size_t bytes);

 private:
  MemoryBudget own_;
  MemoryReservation reservation_;
  const std::function<absl::Status()> keep_going_;
  RegexScope* const outer_;
};

// RE2's syntax, with a dot that matches a newline. Returns InvalidArgument with RE2's words for a
// bad expression, or the error of the thread's scope.
absl::StatusOr<std::unique_ptr<re2::RE2>> CompileRegex(std::string_view expression);

}  // namespace millrace::inline model
