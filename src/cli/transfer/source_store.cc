#include "cli/transfer/source_store.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <simdjson.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "cli/transfer/frame_uploader.h"
#include "model/selector_text.h"
#include "promql/parser/parser.h"
#include "remote/read/read_client.h"

namespace millrace::cli {
namespace {

constexpr std::string_view kVictoriaExportType = "application/stream+json";

// Quotes around a label's name need VictoriaMetrics 1.111, while every release reads backslashes.
std::string MetricsQlSelector(const Selector& selector) {
  std::string text;
  for (const Matcher& matcher : selector) {
    text += text.empty() ? '{' : ',';
    for (bool is_first = true; const char c : matcher.name()) {
      const bool is_plain = absl::ascii_isalpha(c) || c == '_' || (c & 0xc0) == 0x80 ||
                            (absl::ascii_isdigit(c) && !is_first);
      if (!is_plain) text += '\\';
      text += c;
      is_first = false;
    }
    text += Cat(NameOf(matcher.type()), Quote(matcher.value()));
  }
  return text.empty() ? R"({__name__!=""})" : text + "}";
}

// Whether a VictoriaMetrics with these metrics has no replicas and no lossy times, and hides no
// stored sample from its queries by deduplication, downsampling or a retention filter.
bool IsPlainSingleNode(std::string_view metrics) {
  const auto flag = [metrics](std::string_view name) {
    std::string_view line = metrics;
    line.remove_prefix(std::min(line.find(Cat("\nflag{name=\"", name, "\"")), line.size()));
    return line.substr(0, line.find('\n', 1));
  };
  const auto is_set = [&](std::string_view name) {
    return absl::StrContains(ToAbsl(flag(name)), R"(is_set="true")");
  };
  return !flag("storageDataPath").empty() &&
         absl::StrContains(ToAbsl(flag("dedup.minScrapeInterval")), R"(value="0s")") &&
         !is_set("precisionBits") && !is_set("downsampling.period") && !is_set("retentionFilter");
}

}  // namespace

absl::StatusOr<std::vector<Selector>> ParseMatchFlags(std::span<const std::string> texts) {
  static const std::string kEverySeries = R"({__name__!=""})";
  std::vector<Selector> selectors;
  for (const std::string& text : texts.empty() ? std::span(&kEverySeries, 1) : texts) {
    absl::StatusOr<Selector> selector = promql::ParseSelector(text);
    MR_TRY(Annotate(selector.status(), Cat("--match ", Quote(text))));
    selectors.push_back(*std::move(selector));
  }
  return selectors;
}

absl::StatusOr<SourceStore> SourceStore::Create(http::ClientOptions options) {
  std::string& url = options.url;
  SourceStore source;
  source.flag_prefix_ = options.access.flag_prefix;
  const size_t query_start = std::min(url.find('?'), url.size());
  source.query_ = url.substr(query_start);
  if (!std::ranges::all_of(source.query_, absl::ascii_isgraph))
    return absl::InvalidArgumentError(Cat(options.url_flag, ": its parameters must be escaped"));
  url.resize(query_start);
  while (url.ends_with('/')) url.pop_back();
  constexpr std::string_view kLastSegment = "/read";
  if (url.ends_with(kLastSegment) && !url.ends_with("//read")) {
    url.resize(url.size() - kLastSegment.size());
    source.api_path_ = "/";
  }
  MR_ASSIGN(source.client_, http::HttpClient::Create(options));
  return source;
}

std::string SourceStore::Target(std::string_view route) const {
  return Cat(api_path_, route, query_);
}

absl::Status SourceStore::Read(const Selector& selector, TimeRange range, bool is_probe,
                               formats::PieceFramer& framer) {
  if (!is_victoria_metrics_) {
    absl::Status read = ReadRemote(selector, range, framer);
    if (!is_victoria_metrics_) return read;
  }
  return ReadExport(selector, range, is_probe, framer);
}

absl::StatusOr<SourceStore::Reply> SourceStore::Send(const http::ClientRequest& request) {
  absl::StatusOr<Reply> reply = client_.Send(request);
  // An address that has never answered is more likely wrong than restarting.
  if (!reply.ok() && !has_answered_) return absl::FailedPreconditionError(reply.status().message());
  has_answered_ = true;
  return reply;
}

absl::Status SourceStore::ReadRemote(const Selector& selector, TimeRange range,
                                     formats::PieceFramer& framer) {
  const std::string body = remote::EncodeReadRequest(selector, range);
  MR_ASSIGN(const Reply reply, Send({.method = "POST",
                                     .target = Target("read"),
                                     .headers = {{"Content-Type", "application/x-protobuf"},
                                                 {"Content-Encoding", "snappy"},
                                                 {"X-Prometheus-Remote-Read-Version", "0.1.0"},
                                                 {remote::kAsStoredHeader, "true"}},
                                     .body = body}));
  // VictoriaMetrics answers 400 to a route that it lacks, and a proxy before it 404.
  if (!is_known_ && (reply->status == 400 || reply->status == 404)) MR_TRY(Recognize());
  if (reply->status != 200) {
    absl::Status rejection = Rejection(*reply);
    // A cluster with a storage node down fails every export, so only these words show what it is.
    if (!is_known_ && absl::StrContains(rejection.message(), "unsupported path requested"))
      is_known_ = is_victoria_metrics_ = true;
    return rejection;
  }
  is_known_ = true;
  const std::string_view type = http::MediaType(reply->content_type);
  if (EqualsIgnoreCase(type, "application/x-streamed-protobuf"))
    return framer.Read(*reply, remote::ReadForm::kStreamedChunks);
  if (EqualsIgnoreCase(type, "application/x-protobuf"))
    return framer.Read(*reply, remote::ReadForm::kSamples);
  return absl::FailedPreconditionError(
      Cat("the source answered with the type ", Quote(type), ", which is not remote read's"));
}

absl::Status SourceStore::ReadExport(const Selector& selector, TimeRange range, bool is_probe,
                                     formats::PieceFramer& framer) {
  // It holds nothing before 1970, and counts nanoseconds in 64 bits.
  constexpr TimeRange kHeld = {0, 9'000'000'000'000};
  if (!range.Overlaps(kHeld)) return absl::OkStatus();
  // Its deduplication keeps the last sample of each interval, so a range that ends within one would
  // show a sample that others hide. Old releases also round both ends.
  const TimeRange asked = kHeld.Intersect(
      {SaturatingAdd(range.min, -kSecondMs), SaturatingAdd(range.max, 1 + kMinuteMs)});
  std::string form;
  http::AddParameter(form, "match[]", MetricsQlSelector(selector));
  http::AddParameter(form, "start", FormatTime(asked.min));
  http::AddParameter(form, "end", FormatTime(asked.max));
  if (allows_native_ && !is_probe && !range.Overlaps(aborted_) && ShowsWhatItStores()) {
    absl::Status read = ReadNativeExport(form, framer);
    if (read.ok() || absl::IsFailedPrecondition(read)) return read;
    if (absl::IsUnimplemented(read)) allows_native_ = false;
    shows_what_it_stores_.reset();  // It may have restarted with other flags.
    aborted_ = range;
    return absl::AbortedError(read.message());
  }
  // With this it sends its blocks as it finds them, and does not gather them all first.
  if (is_probe) http::AddParameter(form, "reduce_mem_usage", "1");
  MR_ASSIGN(const Reply reply, PostForm("export", form));
  if (reply->status != 200) return Rejection(*reply);
  if (!EqualsIgnoreCase(http::MediaType(reply->content_type), kVictoriaExportType))
    return absl::UnavailableError(Cat("the export has the type ", Quote(reply->content_type)));
  MR_ASSIGN(const uint64_t conflicts, framer.ReadVictoriaReply(*reply));
  conflicts_ += conflicts;
  return absl::OkStatus();
}

absl::Status SourceStore::ReadNativeExport(std::string_view form, formats::PieceFramer& framer) {
  const absl::StatusOr<Reply> reply = PostForm("export/native", form);
  if (absl::IsUnavailable(reply.status())) return reply.status();
  if (reply.ok() && IsRetryable((*reply)->status)) return Rejection(**reply);
  // A proxy may refuse this route alone. Any other fault will show in the JSON export too.
  if (!reply.ok() || (*reply)->status != 200 ||
      !EqualsIgnoreCase(http::MediaType((*reply)->content_type), "VictoriaMetrics/native")) {
    return absl::UnimplementedError("the source refused the native export");
  }
  MR_ASSIGN(const uint64_t conflicts, framer.ReadVictoriaNativeReply(**reply));
  conflicts_ += conflicts;
  return absl::OkStatus();
}

absl::StatusOr<SourceStore::Reply> SourceStore::PostForm(std::string_view route,
                                                         std::string_view form) {
  return Send({.method = "POST",
               .target = Target(route),
               .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
               .body = form.substr(1)});
}

// Only its own metrics tell. False if they cannot be read.
bool SourceStore::ShowsWhatItStores() {
  constexpr size_t kMaxMetricsBytes = 1 << 20;
  if (shows_what_it_stores_.has_value()) return *shows_what_it_stores_;
  std::string metrics;
  if (api_path_ == "/api/v1/") {
    const absl::StatusOr<Reply> reply = Send({.target = Cat("/metrics", query_)});
    if (absl::IsUnavailable(reply.status())) return false;
    if (reply.ok() && (*reply)->status == 200) {
      metrics.resize(kMaxMetricsBytes);
      metrics.resize((*reply)->ReadFully(metrics).value_or(0) % kMaxMetricsBytes);
    }
  }
  return shows_what_it_stores_.emplace(IsPlainSingleNode(metrics));
}

absl::Status SourceStore::Recognize() {
  is_known_ = is_victoria_metrics_ = HasExportRoute();
  if (is_victoria_metrics_) return absl::OkStatus();
  const std::vector<std::string> tenants = ClusterTenants();
  if (tenants.empty()) return absl::OkStatus();
  if (tenants.size() > 1) {
    const std::span shown = std::span(tenants).first(std::min<size_t>(tenants.size(), 20));
    return absl::FailedPreconditionError(
        Cat("this VictoriaMetrics cluster has ", tenants.size(), " tenants (",
            absl::StrJoin(shown, ", "), shown.size() < tenants.size() ? ", ..." : "",
            "); add /select/", tenants[0], "/prometheus to its URL for one, or ",
            "/select/multitenant/prometheus for all"));
  }
  api_path_ = Cat("/select/", tenants[0], "/prometheus/api/v1/");
  is_known_ = is_victoria_metrics_ = true;
  return absl::OkStatus();
}

// Asks for a series that does not exist. Unlike /metrics, this route passes the proxies that the
// copy must pass.
bool SourceStore::HasExportRoute() {
  std::string target = Target("export");
  http::AddParameter(target, "match[]", "millrace_looks_for_victoriametrics");
  http::AddParameter(target, "start", FormatTime(SystemClock().NowMs() - kMinuteMs));
  const absl::StatusOr<Reply> reply = Send({.target = target});
  return reply.ok() && (*reply)->status == 200 &&
         EqualsIgnoreCase(http::MediaType((*reply)->content_type), kVictoriaExportType);
}

// Empty unless the URL is the root of a vmselect.
std::vector<std::string> SourceStore::ClusterTenants() {
  const absl::StatusOr<Reply> reply = Send({.target = "/admin/tenants"});
  if (!reply.ok() || (*reply)->status != 200) return {};
  const std::string body = (*reply)->ReadBody().value_or("");
  simdjson::dom::parser parser;
  simdjson::dom::array list;
  if (parser.parse(body)["data"].get(list) != simdjson::SUCCESS) return {};
  std::vector<std::string> tenants;
  for (const simdjson::dom::element element : list) {
    std::string_view tenant;
    if (element.get(tenant) != simdjson::SUCCESS ||
        tenant.find_first_not_of("0123456789:") != std::string_view::npos) {
      return {};
    }
    tenants.emplace_back(tenant);
  }
  return tenants;
}

absl::Status SourceStore::Rejection(http::ClientReply& reply) const {
  std::string start(1000, '\0');
  start.resize(reply.ReadFully(start).value_or(0));
  absl::StripAsciiWhitespace(&start);
  const std::string message = Cat("the source answered ", reply.status, ": ", Quote(start));
  if (IsRetryable(reply.status)) return absl::UnavailableError(message);
  // Servers answer a read that is past one of their limits with any of these.
  if (reply.status == 400 || reply.status == 413 || reply.status == 422 || reply.status == 500)
    return absl::OutOfRangeError(message);
  if (reply.status != 401 && reply.status != 403) return absl::FailedPreconditionError(message);
  return absl::FailedPreconditionError(
      Cat(message, "; see --", flag_prefix_, "username and --", flag_prefix_, "bearer-token-file"));
}

}  // namespace millrace::cli
