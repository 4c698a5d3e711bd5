#include "objstore/testing/bucket_contract.h"

#include <algorithm>
#include <cstring>

#include "base/testing/status_matchers.h"
#include "base/text.h"

namespace millrace::objstore {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string> KeysUnder(Bucket& bucket, std::string_view prefix) {
  std::vector<std::string> keys;
  for (const ObjectInfo& object : Must(bucket.List(prefix))) keys.push_back(object.key);
  return keys;
}

void ExpectRanges(Bucket& bucket) {
  ASSERT_OK(bucket.Put("digits", "0123456789"));
  EXPECT_EQ(Must(bucket.GetRange("digits", 0, 1)), "0");
  EXPECT_EQ(Must(bucket.GetRange("digits", 7, 3)), "789");
  EXPECT_EQ(Must(bucket.GetRange("digits", 0, 10)), "0123456789");
  EXPECT_THAT(bucket.GetRange("digits", 7, 4), FailsWith(StatusCode::kDataLoss, "than 11 bytes"));
  EXPECT_THAT(bucket.GetRange("digits", 10, 1), FailsWith(StatusCode::kDataLoss, "/digits"));
  ASSERT_OK(bucket.Put("empty", ""));
  EXPECT_EQ(Must(bucket.Get("empty")), "");
}

void ExpectListings(Bucket& bucket) {
  const std::vector<std::string> keys = {
      "a/1", "a/2", "a/b/3", "a/sp ace+%20", "a/x&<y>", "a/z?q#=", "a/ü~*'", "a-sibling", "ab/4"};
  for (const std::string& key : keys) ASSERT_OK(bucket.Put(key, key));
  for (const std::string& key : keys) EXPECT_EQ(Must(bucket.Get(key)), key);
  EXPECT_EQ(KeysUnder(bucket, "a/"), std::vector(keys.begin(), keys.begin() + 7));
  EXPECT_EQ(KeysUnder(bucket, "a").size(), keys.size());
  EXPECT_THAT(KeysUnder(bucket, "a/sp a"), ElementsAre("a/sp ace+%20"));
  EXPECT_THAT(KeysUnder(bucket, "none/"), IsEmpty());
  const std::vector<ObjectInfo> first = Must(bucket.ListFirst("a/", 3));
  ASSERT_EQ(first.size(), 3);
  EXPECT_EQ(first.back().key, "a/b/3");
  for (const ObjectInfo& object : Must(bucket.List("a"))) EXPECT_EQ(object.size, object.key.size());
}

}  // namespace

std::string PatternOfSize(size_t size) {
  std::string bytes(size + sizeof(uint64_t), '\0');
  for (uint64_t at = 0; at < size; at += sizeof(at)) std::memcpy(&bytes[at], &at, sizeof(at));
  bytes.resize(size);
  return bytes;
}

void ExpectBucketContract(Bucket& bucket) {
  EXPECT_THAT(KeysUnder(bucket, ""), IsEmpty());
  EXPECT_THAT(bucket.Get("no/such"),
              FailsWith(StatusCode::kNotFound, Cat(bucket.name(), "/no/such")));
  EXPECT_OK(bucket.Delete("no/such"));
  for (const char* key : {"", "/a", "a/", "a//b", "../a", "a/./b", "a\nb", "\xff"})
    EXPECT_THAT(bucket.Put(key, "x"), FailsWith(StatusCode::kInvalidArgument, "no name")) << key;
  const std::atomic<bool> cancelled = true;
  EXPECT_THAT(bucket.Put("late", "x", {.cancelled = &cancelled}),
              FailsWith(StatusCode::kCancelled, ""));

  ExpectRanges(bucket);
  ExpectListings(bucket);
  EXPECT_OK(bucket.AbortUploads(""));
  EXPECT_EQ(KeysUnder(bucket, "").size(), 11);
  for (const std::string& key : KeysUnder(bucket, "")) EXPECT_OK(bucket.Delete(key));
  EXPECT_THAT(KeysUnder(bucket, ""), IsEmpty());
}

}  // namespace millrace::objstore
