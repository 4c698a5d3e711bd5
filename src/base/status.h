#pragma once

// Bad input, damaged files and failed I/O return a status that says what and where. A broken
// invariant aborts. A code means the same in every layer:
//
//   InvalidArgument     the input is malformed, and sending it again will not help
//   FailedPrecondition  the input is well formed, but does not suit what it meets: a locked data
//                       directory, a newer file format, series that a query cannot match, or one
//                       series of a write that does not fit the rest, which is still stored
//   OutOfRange          a limit was exceeded; the message names the limit and its flag
//   ResourceExhausted   the disk is full
//   Unavailable         not now; try again
//   DataLoss            stored data is damaged; never a bad request
//   Cancelled           the caller or the peer stopped, or closed the connection
//   DeadlineExceeded    time ran out
//   PermissionDenied    a credential or a TLS handshake was refused
//   NotFound, AlreadyExists, Unimplemented   as they say
//   Unknown             another server's error, passed on
//   Internal            any other I/O error
//
// A code is translated only at the edge: into a reply's status, or from that of another server or
// of a file that Millrace did not write.

#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace millrace::inline base {

// Returns `status` with "context: " before its message. OK stays OK.
absl::Status Annotate(const absl::Status& status, std::string_view context);

[[noreturn]] void AbortOnBrokenInvariant(const char* condition, const char* file, int line);

}  // namespace millrace::inline base

#define MR_CHECK(condition)           \
  (__builtin_expect(!!(condition), 1) \
       ? void()                       \
       : ::millrace::AbortOnBrokenInvariant(#condition, __FILE__, __LINE__))

// For hot paths: checked in debug and sanitizer builds only.
#ifdef NDEBUG
#define MR_DCHECK(condition) static_cast<void>(sizeof(!(condition)))
#else
#define MR_DCHECK(condition) MR_CHECK(condition)
#endif

#define MR_CONCAT_TOKENS(a, b) a##b
#define MR_CONCAT(a, b) MR_CONCAT_TOKENS(a, b)

#define MR_TRY_IMPL(name, ...)                                        \
  do {                                                                \
    if (::absl::Status name = (__VA_ARGS__); !name.ok()) return name; \
  } while (false)

// Returns from the function if the status is an error.
#define MR_TRY(...) MR_TRY_IMPL(MR_CONCAT(mr_status_, __COUNTER__), __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MR_ASSIGN_IMPL(name, target, ...)          \
  auto name = (__VA_ARGS__);                       \
  if (!name.ok()) return std::move(name).status(); \
  target = *std::move(name)
// NOLINTEND(bugprone-macro-parentheses)

// Assigns a StatusOr's value to `target`, or returns its error from the function.
#define MR_ASSIGN(target, ...) \
  MR_ASSIGN_IMPL(MR_CONCAT(mr_result_, __COUNTER__), target, __VA_ARGS__)
