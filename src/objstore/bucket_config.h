#pragma once

// Where a bucket is, and how to reach it. config/objstore_file.h reads this from Thanos's YAML.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "base/clock.h"
#include "http/client/client_access.h"
#include "objstore/bucket.h"

namespace millrace::objstore {

struct FolderConfig {
  std::string directory;
};

enum class BucketLookup : uint8_t { kAuto, kVirtualHosted, kPath };
enum class Encryption : uint8_t { kDefault, kS3, kKms, kCustomerKey };

struct S3Config {
  static constexpr uint64_t kMinPartBytes = 5 << 20;
  static constexpr uint64_t kMaxPartBytes = uint64_t{5} << 30;

  std::string bucket;
  std::string endpoint;  // A URL without a path.
  std::string region;    // If empty, the endpoint, the environment or the server names it.
  BucketLookup lookup = BucketLookup::kAuto;

  std::string access_key;
  std::string secret_key;
  std::string session_token;
  bool asks_instance_role = false;
  std::string sts_endpoint;

  http::ClientAccess tls;
  int64_t timeout_ms = 120'000;  // The longest silence of the server.
  int max_retries = 10;
  bool logs_requests = false;

  uint64_t part_bytes = 16 << 20;  // A larger object is sent in parts.
  bool uses_multipart = true;
  bool sends_content_md5 = true;
  std::map<std::string, std::string> put_metadata;
  bool lists_with_v1 = false;
  int list_page_keys = 1000;

  Encryption encryption = Encryption::kDefault;
  std::string kms_key_id;
  std::map<std::string, std::string> kms_context;
  std::string customer_key_file;
};

struct BucketConfig {
  std::variant<FolderConfig, S3Config> store;
  std::string prefix;  // A key, or empty. All objects lie below it.
};

// Returns the value of an environment variable, or an empty string.
using Variables = std::function<std::string(const char* name)>;
std::string ProcessVariable(const char* name);

// Reads a folder's path, or s3://BUCKET/PREFIX with the endpoint and the region from `variables`.
// Refuses what looks like another kind of URL, which would otherwise become a local folder.
absl::StatusOr<BucketConfig> ParseBucketAddress(std::string_view address,
                                                const Variables& variables = ProcessVariable);

// Refuses a folder that lies in `data_dir`, or around it.
absl::Status CheckIsApart(const BucketConfig& config, const std::string& data_dir);

// Sends no request yet. `clock` must outlive the bucket.
absl::StatusOr<std::unique_ptr<Bucket>> OpenBucket(const BucketConfig& config,
                                                   const Variables& variables = ProcessVariable,
                                                   const Clock& clock = SystemClock());

}  // namespace millrace::objstore
