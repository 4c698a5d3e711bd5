#include "fuzz/require.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/text.h"

namespace millrace {

void ReportFinding(std::string_view what) {
  const std::string line = Cat("FINDING: ", what, "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
  std::abort();
}

void Require(const absl::Status& status) {
  if (!status.ok()) ReportFinding(status.ToString());
}

bool Succeeded(const absl::Status& status, std::initializer_list<absl::StatusCode> codes) {
  if (status.ok()) return true;
  if (std::ranges::find(codes, status.code()) == codes.end()) ReportFinding(status.ToString());
  if (status.message().empty()) ReportFinding("an error names no cause");
  return false;
}

void RequireEqual(std::string_view what, std::string_view got, std::string_view expected) {
  if (got != expected) ReportFinding(Cat(what, " is ", Quote(got), ", not ", Quote(expected)));
}

}  // namespace millrace
