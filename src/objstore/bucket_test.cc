#include "objstore/bucket.h"

#include <set>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"
#include "io/testing/temp_dir.h"
#include "objstore/bucket_config.h"
#include "objstore/folder_bucket.h"
#include "objstore/testing/bucket_contract.h"
#include "objstore/testing/sim_bucket.h"

namespace millrace::objstore {
namespace {

using absl::StatusCode;

TEST(FolderBucket, KeepsTheContract) {
  const io::TempDir dir;
  ExpectBucketContract(*Must(OpenBucket({FolderConfig{dir.path() + "/new/"}, "one/two"})));
}

TEST(FolderBucket, DoesNotTakeAnUnmountedDiskForAnEmptyBucket) {
  io::SimFileSystem fs(1);
  const auto bucket = OpenFolderBucket(fs, "/mnt/backup");
  const auto is_refused = FailsWith(StatusCode::kFailedPrecondition, "/mnt does not exist");
  EXPECT_THAT(bucket->Put("a", "x"), is_refused);
  EXPECT_THAT(bucket->Get("a"), is_refused);
  EXPECT_THAT(bucket->List(""), is_refused);
}

TEST(FolderBucket, PutsNothingInThePlaceOfADiskThatWasUnmounted) {
  io::SimFileSystem fs(1);
  const auto bucket = OpenFolderBucket(fs, "/mnt", "prefix");
  ASSERT_OK(bucket->Put("log/a", "x"));
  ASSERT_OK(io::RemoveTree(fs, "/mnt/prefix"));
  EXPECT_THAT(bucket->Put("log/b", "x"), FailsWith(StatusCode::kUnavailable, "has vanished"));
  ASSERT_OK(io::MakeDirs(fs, "/mnt/prefix/log"));
  EXPECT_OK(bucket->Put("log/b", "x"));
}

TEST(FolderBucket, APutIsWholeOrAbsentAfterAPowerLossAtAnyCall) {
  const std::string bytes = PatternOfSize(10'000);
  bool succeeded = false;
  for (uint64_t call = 1; !succeeded; ++call) {
    for (uint64_t seed = 0; seed < 8; ++seed) {
      io::SimFileSystem fs(seed);
      const auto bucket = OpenFolderBucket(fs, "/bucket", "prefix");
      fs.CutPowerAtCall(call);
      succeeded = bucket->Put("a/b", bytes).ok();
      fs.PowerLoss();

      const size_t listed = Must(bucket->List("")).size();
      EXPECT_TRUE(listed == 1 ? Must(bucket->Get("a/b")) == bytes : listed == 0 && !succeeded);
      ASSERT_OK(bucket->AbortUploads("a/b"));
      EXPECT_EQ(Must(io::ListIfPresent(fs, "/bucket/prefix/a")).size(), listed);
    }
  }
}

TEST(SimBucket, KeepsTheContract) {
  SimBucket bucket(1);
  ExpectBucketContract(bucket);
}

TEST(SimBucket, AFailedPutTakesEffectNeverOrAtOnceOrLater) {
  std::set<std::pair<size_t, size_t>> outcomes;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    SimBucket bucket(seed);
    bucket.SetFaults({.fails = 0.4, .loses_reply = 0.3, .delays = 0.3, .max_delay_calls = 5});
    EXPECT_THAT(bucket.Put("a", "x"), FailsWith(StatusCode::kUnavailable, ""));
    const size_t at_once = bucket.objects().size();
    for (int call = 0; call < 5; ++call) bucket.Get("a").IgnoreError();
    outcomes.emplace(at_once, bucket.objects().size());
  }
  EXPECT_EQ(outcomes, (std::set<std::pair<size_t, size_t>>{{0, 0}, {0, 1}, {1, 1}}));
}

TEST(BucketAddress, IsAFolderOrAnS3UrlAndNothingBetween) {
  const Variables paris = [](std::string_view name) {
    return name == "AWS_REGION" ? "eu-west-3" : "";
  };
  const BucketConfig config = Must(ParseBucketAddress("s3://metrics/a/b/", paris));
  EXPECT_EQ(config.prefix, "a/b");
  EXPECT_EQ(std::get<S3Config>(config.store).bucket, "metrics");
  EXPECT_EQ(std::get<S3Config>(config.store).endpoint, "https://s3.eu-west-3.amazonaws.com");
  for (const char* folder : {"backup", "/mnt/a:b", "./s3:x"})
    EXPECT_EQ(std::get<FolderConfig>(Must(ParseBucketAddress(folder, paris)).store).directory,
              folder);
  for (const char* wrong : {"", "s3:metrics/a", "gs://metrics", "host:/a", "s3://id:key@metrics",
                            "s3://host:9000/metrics"}) {
    EXPECT_THAT(ParseBucketAddress(wrong, paris), FailsWith(StatusCode::kInvalidArgument, ""));
  }
}

}  // namespace
}  // namespace millrace::objstore
