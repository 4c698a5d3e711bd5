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

// While a scope exists, each regular expression that this thread compiles is charged to a memory
// budget, and `keep_going` is called before each compilation. The memory is released when the scope
// ends.
class RegexScope {
 public:
  RegexScope(MemoryBudget* memory, std::function<absl::Status()> keep_going);
  // Uses a small budget of its own. For a thread that other requests wait for.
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

// Compiles RE2 syntax, with a dot that matches a newline. Returns InvalidArgument with RE2's
// message for a bad expression, or the error of the thread's RegexScope.
absl::StatusOr<std::unique_ptr<re2::RE2>> CompileRegex(std::string_view expression);

}  // namespace millrace::inline model
