#pragma once

#include <string>

#include "http/net/message.h"

namespace millrace::db {
class BlockStore;
}
namespace millrace::shipping {
class Shipper;
}

namespace millrace::api {

// The parts of a store that lives in a bucket. They must outlive the routes.
struct BucketParts {
  std::string name;
  // Both are null without a bucket.
  const shipping::Shipper* shipper = nullptr;
  const db::BlockStore* blocks = nullptr;
};

// The answer of /api/v1/status/bucket. Never waits for the bucket.
http::Response DescribeBucket(const BucketParts& bucket);

}  // namespace millrace::api
