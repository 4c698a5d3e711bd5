#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "http/client/client.h"
#include "objstore/bucket_config.h"
#include "objstore/s3/credentials.h"
#include "objstore/s3/xml.h"

namespace millrace::objstore {

// Where the requests for a bucket go.
struct S3Address {
  static absl::StatusOr<S3Address> Of(const S3Config& config, const Variables& variables);

  std::string origin;
  std::string host;         // As in the Host header.
  std::string bucket_path;  // "/BUCKET", or empty if the host names the bucket.
  std::string region;
  bool region_is_guessed = false;  // Then the server may correct it.
};

struct S3Request {
  std::string_view method;
  std::string key;  // With the prefix. Empty for the bucket itself.
  Fields query;
  Fields headers;
  std::string_view body;
  // The root element of a successful reply, if it is XML. Anything else behind a 200 is a failure.
  std::string_view expected_root;
};

struct S3Reply {
  int status = 0;
  std::string etag;
  std::string content_range;
  std::string body;
  XmlElement xml;  // If the request expected it.
};

// Signs and sends the requests of one bucket, and repeats those that may succeed later. Every
// request must be safe to repeat. Errors are as in objstore/bucket.h; a missing upload is NotFound
// too, and a range outside its object is DataLoss. Thread-safe.
class S3Client {
 public:
  static absl::StatusOr<std::unique_ptr<S3Client>> Create(const S3Config& config,
                                                          const Variables& variables,
                                                          const Clock& clock);

  absl::StatusOr<S3Reply> Send(const S3Request& request, const CallContext& context);

  // Only for Create().
  S3Client(const S3Config& config, S3Address address, http::HttpClient http,
           CredentialSource source, const Clock& clock);

 private:
  // Returns Unavailable if another attempt may succeed.
  absl::StatusOr<S3Reply> Attempt(const S3Request& request, const std::string& body_sha256,
                                  const CallContext& context);
  absl::Status Explain(const http::ClientReply& reply, const XmlElement& error,
                       const AccessKeys& keys, const std::string& signed_region);
  std::string region() const;

  const S3Address address_;
  const http::HttpClient http_;
  const int max_retries_;
  const bool logs_requests_;
  const Clock& clock_;
  Credentials credentials_;
  mutable Mutex mutex_;
  std::string region_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::objstore
