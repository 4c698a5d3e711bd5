#include "cli/transfer/remote_read_client.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "cli/transfer/frame_uploader.h"
#include "remote/read/read_client.h"

namespace millrace::cli {

absl::StatusOr<RemoteReadClient> RemoteReadClient::Create(http::ClientOptions options) {
  std::string& url = options.url;
  RemoteReadClient source;
  const size_t query_start = std::min(url.find('?'), url.size());
  const std::string query = url.substr(query_start);
  if (!std::ranges::all_of(query, absl::ascii_isgraph))
    return absl::InvalidArgumentError("the parameters in the URL of --from must be escaped");
  url.resize(query_start);
  while (url.ends_with('/')) url.pop_back();
  constexpr std::string_view kLastSegment = "/read";
  const bool names_route = url.ends_with(kLastSegment) && !url.ends_with("//read");
  if (names_route) url.resize(url.size() - kLastSegment.size());
  source.target_ = Cat(names_route ? "" : "/api/v1", kLastSegment, query);
  MR_ASSIGN(source.client_, http::HttpClient::Create(options));
  return source;
}

absl::StatusOr<remote::ReadForm> RemoteReadClient::Ask(const Selector& selector, TimeRange range) {
  const std::string body = remote::EncodeReadRequest(selector, range);
  reply_ = nullptr;  // Frees its connection for this request.
  absl::StatusOr<std::unique_ptr<http::ClientReply>> head =
      client_.Send({.method = "POST",
                    .target = target_,
                    .headers = {{"Content-Type", "application/x-protobuf"},
                                {"Content-Encoding", "snappy"},
                                {"X-Prometheus-Remote-Read-Version", "0.1.0"}},
                    .body = body});
  // An address that has never answered is more likely wrong than restarting.
  if (!head.ok())
    return has_answered_ ? head.status() : absl::FailedPreconditionError(head.status().message());
  has_answered_ = true;
  reply_ = *std::move(head);
  if (reply_->status != 200) return Rejection(*reply_);
  const std::string_view type = http::MediaType(reply_->content_type);
  if (EqualsIgnoreCase(type, "application/x-streamed-protobuf"))
    return remote::ReadForm::kStreamedChunks;
  if (EqualsIgnoreCase(type, "application/x-protobuf")) return remote::ReadForm::kSamples;
  return absl::FailedPreconditionError(
      Cat("the source answered with the type ", Quote(type), ", which is not remote read's"));
}

absl::Status RemoteReadClient::Rejection(http::ClientReply& head) {
  std::string start(300, '\0');
  start.resize(head.ReadFully(start).value_or(0));
  absl::StripAsciiWhitespace(&start);
  const std::string message = Cat("the source answered ", head.status, ": ", Quote(start));
  if (IsRetryable(head.status)) return absl::UnavailableError(message);
  // Servers answer a read that is past one of their limits with any of these.
  if (head.status == 400 || head.status == 413 || head.status == 422 || head.status == 500)
    return absl::OutOfRangeError(message);
  const bool wants_access = head.status == 401 || head.status == 403;
  return absl::FailedPreconditionError(
      Cat(message, wants_access ? "; see --from.username and --from.bearer-token-file" : ""));
}

}  // namespace millrace::cli
