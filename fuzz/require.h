#pragma once

// Each of these says what is wrong and aborts, which libFuzzer takes for a finding.

#include <initializer_list>
#include <string_view>

#include "base/status.h"

namespace millrace {

[[noreturn]] void ReportFinding(std::string_view what);

void Require(const absl::Status& status);

template <typename T>
T Require(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

// An error must have one of `codes`, and a message. Returns whether there is none.
bool Succeeded(const absl::Status& status, std::initializer_list<absl::StatusCode> codes);

inline constexpr absl::StatusCode kBadInput = absl::StatusCode::kInvalidArgument;
inline constexpr absl::StatusCode kOverLimit = absl::StatusCode::kOutOfRange;
inline constexpr absl::StatusCode kDamagedFile = absl::StatusCode::kDataLoss;
inline constexpr absl::StatusCode kNewerFormat = absl::StatusCode::kFailedPrecondition;

void RequireEqual(std::string_view what, std::string_view got, std::string_view expected);

}  // namespace millrace
