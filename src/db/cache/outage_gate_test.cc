#include "db/cache/outage_gate.h"

#include "base/testing/status_matchers.h"

namespace millrace::db {
namespace {

TEST(OutageGate, LetsOneRequestThroughUntilOneIsAnswered) {
  using Result = absl::StatusOr<std::string>;
  OutageGate gate(std::chrono::milliseconds(1));
  const auto answered = [] { return Result("bytes"); };
  const auto beside_another = [&] {
    Result second;
    EXPECT_OK(gate.Pass({}, [&] {
      second = gate.Pass({}, answered);
      return answered();
    }));
    return second;
  };
  EXPECT_FALSE(gate.Pass({}, [] { return Result(absl::NotFoundError("one object")); }).ok());
  EXPECT_OK(beside_another());
  EXPECT_FALSE(gate.Pass({}, [] { return Result(absl::UnavailableError("down")); }).ok());
  EXPECT_THAT(beside_another(), FailsWith(absl::StatusCode::kUnavailable, "down"));
  EXPECT_OK(beside_another());
}

}  // namespace
}  // namespace millrace::db
