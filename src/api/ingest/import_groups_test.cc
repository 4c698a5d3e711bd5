#include "api/ingest/import_groups.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"

namespace millrace::api {
namespace {

TEST(ImportGroups, AreKeptApartAndLimitedByTenant) {
  ImportGroups groups("", nullptr);
  const auto first = Must(groups.Join("a", "0"));
  for (size_t i = 1; i < ImportGroups::kMaxPerTenant; ++i) Must(groups.Join("a", Cat(i)));
  EXPECT_THAT(groups.Join("a", "more"), FailsWith(absl::StatusCode::kUnavailable, "not ended"));
  EXPECT_NE(Must(groups.Join("b", "0")), first);
  EXPECT_EQ(Must(groups.Join("a", "0")), first);
  EXPECT_EQ(groups.Take("a", "0"), first);
  EXPECT_NE(Must(groups.Join("a", "0")), first);
}

TEST(ImportGroups, OnlyThoseThatNoRequestHoldsAreForgotten) {
  ImportGroups groups("", nullptr);
  const auto busy = Must(groups.Join("", "busy"));
  const std::weak_ptr idle = Must(groups.Join("", "idle"));
  groups.ForgetIdle(std::chrono::steady_clock::now());
  EXPECT_FALSE(idle.expired());
  groups.ForgetIdle(std::chrono::steady_clock::now() + 2 * ImportGroups::kMaxIdle);
  EXPECT_TRUE(idle.expired());
  EXPECT_EQ(groups.Take("", "busy"), busy);
}

}  // namespace
}  // namespace millrace::api
