#include "objstore/s3/s3_bucket.h"

#include <algorithm>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "http/net/secret_file.h"
#include "objstore/s3/s3_client.h"

namespace millrace::objstore {
namespace {

struct ObjectHeaders {
  Fields creating;   // For the request that begins an object.
  Fields accessing;  // For each request that carries its bytes.
};

absl::Status AddMetadata(const S3Config& config, Fields& headers) {
  for (const auto& [key, value] : config.put_metadata) {
    const std::string name = absl::AsciiStrToLower(key);
    if (UriEncode(name) != name || value.empty() ||
        !std::ranges::all_of(value, absl::ascii_isprint))
      return absl::InvalidArgumentError(
          Cat("put_user_metadata: ", Quote(key), " cannot be a header"));
    headers[name.starts_with("x-amz-") ? name : Cat("x-amz-meta-", name)] = value;
  }
  return absl::OkStatus();
}

absl::StatusOr<ObjectHeaders> ObjectHeadersOf(const S3Config& config) {
  const std::string sse = "x-amz-server-side-encryption";
  ObjectHeaders headers;
  if (config.encryption == Encryption::kCustomerKey) {
    const absl::StatusOr<std::string> key = http::ReadSecretFile(config.customer_key_file);
    MR_TRY(Annotate(key.status(), "encryption_key"));
    if (key->size() != 32)
      return absl::InvalidArgumentError("encryption_key: the file must hold 32 bytes");
    if (!config.endpoint.starts_with("https://"))
      return absl::InvalidArgumentError("SSE-C sends its key with each request, and needs TLS");
    headers.creating = headers.accessing = {{sse + "-customer-algorithm", "AES256"},
                                            {sse + "-customer-key", absl::Base64Escape(*key)},
                                            {sse + "-customer-key-md5", Md5Base64(*key)}};
  } else if (config.encryption == Encryption::kKms) {
    if (!std::ranges::all_of(config.kms_key_id, absl::ascii_isgraph))
      return absl::InvalidArgumentError("kms_key_id: expected ASCII with no blank");
    headers.creating = {{sse, "aws:kms"}, {sse + "-aws-kms-key-id", config.kms_key_id}};
    std::string json;
    for (const auto& [name, value] : config.kms_context)
      json += Cat(json.empty() ? "{" : ",", Quote(name), ":", Quote(value));
    if (!json.empty()) headers.creating[sse + "-context"] = absl::Base64Escape(json + "}");
  } else if (config.encryption == Encryption::kS3) {
    headers.creating = {{sse, "AES256"}};
  }
  MR_TRY(AddMetadata(config, headers.creating));
  return headers;
}

class S3Bucket final : public Bucket {
 public:
  S3Bucket(const S3Config& config, const std::string& prefix, ObjectHeaders headers,
           std::unique_ptr<S3Client> client)
      : Bucket(Cat("s3://", config.bucket, prefix.empty() ? "" : "/", prefix)),
        config_(config),
        prefix_(prefix.empty() ? "" : prefix + "/"),
        headers_(std::move(headers)),
        client_(std::move(client)) {}

 private:
  // Sends `size` bytes of `file` as the request's body, and returns their ETag.
  absl::StatusOr<std::string> SendBytes(S3Request request, const io::ReadableFile& file,
                                        uint64_t offset, uint64_t size,
                                        const CallContext& context) {
    std::string body(size, '\0');
    MR_TRY(file.Read(offset, body));
    request.body = body;
    if (config_.sends_content_md5) request.headers["content-md5"] = Md5Base64(body);
    MR_ASSIGN(S3Reply reply, client_->Send(request, context));
    if (!reply.etag.empty()) return std::move(reply.etag);
    return absl::FailedPreconditionError("the reply has no ETag, so the endpoint is not S3");
  }

  absl::Status SendParts(const std::string& key, const std::string& upload,
                         const io::ReadableFile& file, const CallContext& context) {
    constexpr uint64_t kMaxParts = 10'000;
    const uint64_t part_bytes = std::max(config_.part_bytes, file.size() / kMaxParts + 1);
    std::string parts = "<CompleteMultipartUpload>";
    for (uint64_t at = 0, number = 1; at < file.size(); at += part_bytes, ++number) {
      const Fields query = {{"partNumber", Cat(number)}, {"uploadId", upload}};
      MR_ASSIGN(const std::string etag, SendBytes({"PUT", key, query, headers_.accessing}, file, at,
                                                  std::min(part_bytes, file.size() - at), context));
      parts += Cat("<Part><PartNumber>", number, "</PartNumber><ETag>",
                   absl::StrReplaceAll(etag, {{"&", "&amp;"}, {"<", "&lt;"}}), "</ETag></Part>");
    }
    parts += "</CompleteMultipartUpload>";
    const S3Request complete = {"POST",
                                key,
                                {{"uploadId", upload}},
                                headers_.accessing,
                                parts,
                                "CompleteMultipartUploadResult"};
    return client_->Send(complete, context).status();
  }

  absl::Status PutInParts(const std::string& key, const io::ReadableFile& file,
                          const CallContext& context) {
    const S3Request begin = {
        "POST", key, {{"uploads", ""}}, headers_.creating, "", "InitiateMultipartUploadResult"};
    MR_ASSIGN(const S3Reply begun, client_->Send(begin, context));
    const std::string& upload = begun.xml["UploadId"].text;
    if (upload.empty()) return absl::FailedPreconditionError("the reply has no UploadId");
    absl::Status sent = SendParts(key, upload, file, context);
    if (!sent.ok()) {
      // Also after a cancellation, but briefly. AbortUploads() gets what this misses.
      const auto soon = std::chrono::steady_clock::now() + std::chrono::seconds(2);
      Abort(key, upload, {.deadline = std::min(context.deadline, soon)}).IgnoreError();
    }
    return sent;
  }

  absl::Status Abort(const std::string& key, const std::string& upload,
                     const CallContext& context) {
    return Remove({"DELETE", key, {{"uploadId", upload}}}, context);
  }

  absl::Status Remove(const S3Request& request, const CallContext& context) {
    const absl::Status status = client_->Send(request, context).status();
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  absl::Status DoPut(std::string_view key, const io::ReadableFile& file,
                     const CallContext& context) override {
    const std::string full_key = Cat(prefix_, key);
    if (file.size() <= (config_.uses_multipart ? config_.part_bytes : S3Config::kMaxPartBytes))
      return SendBytes({"PUT", full_key, {}, headers_.creating}, file, 0, file.size(), context)
          .status();
    if (!config_.uses_multipart)
      return absl::OutOfRangeError("an object of over 5 GiB needs disable_multipart: false");
    // An upload is gone if someone aborted it, or if it completed and that reply was lost. Nothing
    // tells the two apart, so it is sent again.
    constexpr int kAttempts = 3;
    absl::Status status;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      status = PutInParts(full_key, file, context);
      if (!absl::IsNotFound(status)) return status;
    }
    return absl::UnavailableError(status.message());
  }

  absl::StatusOr<std::string> DoGet(std::string_view key, ByteRange range,
                                    const CallContext& context) override {
    S3Request request = {"GET", Cat(prefix_, key), {}, headers_.accessing};
    if (range.size > 0)
      request.headers["range"] = Cat("bytes=", range.offset, "-", range.offset + range.size - 1);
    absl::StatusOr<S3Reply> reply = client_->Send(request, context);
    if (absl::IsDataLoss(reply.status())) return EndsBefore(range);
    MR_TRY(reply.status());
    const bool starts_right =
        reply->status == 206 ? reply->content_range.starts_with(Cat("bytes ", range.offset, "-"))
                             : range.offset == 0;
    if (!starts_right || (range.size > 0 && reply->body.size() > range.size))
      return absl::FailedPreconditionError("the server sent other bytes than the range asked for");
    if (reply->body.size() < range.size) return EndsBefore(range);
    return std::move(reply->body);
  }

  // Reads each page of a listing. `read` takes a page, and sets the query for the next one, or
  // clears it to stop.
  absl::Status ReadPages(S3Request request, const CallContext& context,
                         absl::FunctionRef<absl::Status(const XmlElement&, Fields&)> read) {
    while (true) {
      MR_ASSIGN(const S3Reply page, client_->Send(request, context));
      const Fields before = request.query;
      MR_TRY(read(page.xml, request.query));
      if (page.xml["IsTruncated"].text != "true" || request.query.empty()) return absl::OkStatus();
      if (request.query == before)
        return absl::FailedPreconditionError(
            "the server cut a listing short, with no way to go on");
    }
  }

  // Leaves the query as it is if the page did not give the value.
  static void SetMarker(Fields& query, const char* name, const std::string& value) {
    if (!value.empty()) query[name] = value;
  }

  absl::StatusOr<std::vector<ObjectInfo>> DoList(std::string_view prefix,
                                                 const CallContext& context) override {
    return DoListFirst(prefix, SIZE_MAX, context);
  }

  absl::StatusOr<std::vector<ObjectInfo>> DoListFirst(std::string_view prefix, size_t count,
                                                      const CallContext& context) override {
    const std::string full_prefix = Cat(prefix_, prefix);
    S3Request request = {
        .method = "GET",
        .query = {{"prefix", full_prefix},
                  {"max-keys", Cat(std::min<size_t>(config_.list_page_keys, count))}},
        .expected_root = "ListBucketResult"};
    if (!config_.lists_with_v1) request.query["list-type"] = "2";
    std::vector<ObjectInfo> objects;
    MR_TRY(ReadPages(request, context, [&](const XmlElement& page, Fields& next) {
      for (const XmlElement& entry : page.children) {
        if (entry.name != "Contents") continue;
        const std::string& key = entry["Key"].text;
        const std::optional<uint64_t> size = ParseInt<uint64_t>(entry["Size"].text);
        if (!size || !key.starts_with(full_prefix))
          return absl::FailedPreconditionError("the listing has an entry that was not asked for");
        objects.push_back({key.substr(prefix_.size()), *size});
        if (config_.lists_with_v1) next["marker"] = key;
      }
      SetMarker(next, "continuation-token", page["NextContinuationToken"].text);
      if (objects.size() >= count) next.clear();
      return absl::OkStatus();
    }));
    return objects;
  }

  absl::Status DoDelete(std::string_view key, const CallContext& context) override {
    return Remove({"DELETE", Cat(prefix_, key)}, context);
  }

  absl::Status DoAbortUploads(std::string_view prefix, const CallContext& context) override {
    const std::string full_prefix = Cat(prefix_, prefix);
    const S3Request request = {.method = "GET",
                               .query = {{"uploads", ""}, {"prefix", full_prefix}},
                               .expected_root = "ListMultipartUploadsResult"};
    return ReadPages(request, context, [&](const XmlElement& page, Fields& next) {
      for (const XmlElement& entry : page.children) {
        // Without an id, the same request would delete the object.
        const std::string& upload = entry["UploadId"].text;
        if (entry.name == "Upload" && entry["Key"].text.starts_with(full_prefix) && !upload.empty())
          MR_TRY(Abort(entry["Key"].text, upload, context));
      }
      SetMarker(next, "key-marker", page["NextKeyMarker"].text);
      SetMarker(next, "upload-id-marker", page["NextUploadIdMarker"].text);
      return absl::OkStatus();
    });
  }

  const S3Config config_;
  const std::string prefix_;  // Empty, or ends with a slash.
  const ObjectHeaders headers_;
  const std::unique_ptr<S3Client> client_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Bucket>> OpenS3Bucket(const S3Config& config,
                                                     const std::string& prefix,
                                                     const Variables& variables,
                                                     const Clock& clock) {
  MR_ASSIGN(ObjectHeaders headers, ObjectHeadersOf(config));
  MR_ASSIGN(std::unique_ptr<S3Client> client, S3Client::Create(config, variables, clock));
  return std::make_unique<S3Bucket>(config, prefix, std::move(headers), std::move(client));
}

}  // namespace millrace::objstore
