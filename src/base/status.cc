#include "base/status.h"

#include <cstdio>
#include <cstdlib>
#include <string>

namespace millrace::inline base {

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), std::string(context) + ": " + std::string(status.message())};
}

void AbortOnBrokenInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
  std::abort();
}

}  // namespace millrace::inline base
