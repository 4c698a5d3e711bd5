#include "objstore/bucket_config.h"

#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "base/text_scan.h"
#include "io/files.h"
#include "objstore/folder_bucket.h"
#include "objstore/s3/aws_variables.h"
#include "objstore/s3/s3_bucket.h"

namespace millrace::objstore {
namespace {

// With a slash at its end.
std::string RealFolder(const std::string& path) {
  std::error_code error;
  const auto real =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  return io::JoinPath(error ? path : real.string(), "");
}

}  // namespace

std::string ProcessVariable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

absl::StatusOr<BucketConfig> ParseBucketAddress(std::string_view address,
                                                const Variables& variables) {
  if (address.empty()) return absl::InvalidArgumentError("the path is empty");
  if (!address.starts_with("s3://")) {
    if (address.find(':') >= address.find('/'))
      return BucketConfig{FolderConfig{std::string(address)}};
    return absl::InvalidArgumentError(
        "expected a folder or s3://BUCKET/PREFIX; put ./ before a folder with a colon in its name");
  }
  address.remove_prefix(5);
  if (address.find_first_of(":@") < address.find('/')) {
    return absl::InvalidArgumentError(
        "s3://BUCKET/PREFIX takes no host or key; set AWS_ENDPOINT_URL and AWS_ACCESS_KEY_ID");
  }
  S3Config s3 = {.bucket = std::string(TakeUntil(address, '/')),
                 .endpoint = FirstVariable(variables, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"})};
  if (s3.endpoint.empty()) s3.endpoint = AmazonEndpoint("s3", RegionVariable(variables));
  while (address.ends_with('/')) address.remove_suffix(1);
  return BucketConfig{std::move(s3), std::string(address)};
}

absl::Status CheckIsApart(const BucketConfig& config, const std::string& data_dir) {
  const auto* folder = std::get_if<FolderConfig>(&config.store);
  if (folder == nullptr) return absl::OkStatus();
  const std::string objects = RealFolder(io::JoinPath(folder->directory, config.prefix));
  const std::string data = RealFolder(data_dir);
  if (!objects.starts_with(data) && !data.starts_with(objects)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("the folder ", objects, " and the data directory ", data, " may not lie in one another"));
}

absl::StatusOr<std::unique_ptr<Bucket>> OpenBucket(const BucketConfig& config,
                                                   const Variables& variables, const Clock& clock) {
  if (!config.prefix.empty()) MR_TRY(Annotate(CheckKey(config.prefix), "prefix"));
  if (const auto* folder = std::get_if<FolderConfig>(&config.store))
    return OpenFolderBucket(io::PosixFileSystem(), folder->directory, config.prefix);
  return OpenS3Bucket(std::get<S3Config>(config.store), config.prefix, variables, clock);
}

}  // namespace millrace::objstore
