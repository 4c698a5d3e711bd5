#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/chunks/piece_framer.h"
#include "http/client/client.h"

namespace millrace::cli {

// Reads the --match flags. Without any, the one selector matches every series.
absl::StatusOr<std::vector<Selector>> ParseMatchFlags(std::span<const std::string> texts);

// Another server, whose samples are read: by remote read, or by VictoriaMetrics's exports. Its
// JSON lines are what its queries see. Its native export is far cheaper, but not always the same.
class SourceStore {
 public:
  // If the URL's path ends in /read, that is the route of remote read. Otherwise the URL is the
  // base of the routes. Returns InvalidArgument for a bad URL. Does not connect yet.
  static absl::StatusOr<SourceStore> Create(http::ClientOptions options);

  // Gives `framer` the samples of a selection, and perhaps some outside `range`, and finishes it.
  // A probe needs only the first of them. The error code says what may help: waiting for
  // Unavailable, nothing for FailedPrecondition, and a shorter range for any other.
  absl::Status Read(const Selector& selector, TimeRange range, bool is_probe,
                    formats::PieceFramer& framer);

  // Lets Read() use VictoriaMetrics's native export where that holds what the JSON does. Read() may
  // then visit a series several times, and may return Aborted. After that, read the range again:
  // those samples replace the ones that `framer` got.
  void AllowNativeExport() { allows_native_ = true; }

  // Asks whether this is VictoriaMetrics. Read() does that itself if remote read is refused. Fails
  // for a cluster whose URL leaves the tenant open.
  absl::Status Recognize();
  bool is_victoria_metrics() const { return is_victoria_metrics_; }

  // VictoriaMetrics can hold several values for one time. The greatest is read, as its own
  // deduplication would keep it, and this counts the others, over all reads.
  uint64_t conflicts() const { return conflicts_; }

  const http::HttpClient& client() const { return client_; }
  // The target of a route such as "query_range", with the URL's parameters.
  std::string Target(std::string_view route) const;

 private:
  using Reply = std::unique_ptr<http::ClientReply>;

  absl::StatusOr<Reply> Send(const http::ClientRequest& request);
  absl::Status Rejection(http::ClientReply& reply) const;
  absl::Status ReadRemote(const Selector& selector, TimeRange range, formats::PieceFramer& framer);
  absl::Status ReadExport(const Selector& selector, TimeRange range, bool is_probe,
                          formats::PieceFramer& framer);
  absl::Status ReadNativeExport(std::string_view form, formats::PieceFramer& framer);
  absl::StatusOr<Reply> PostForm(std::string_view route, std::string_view form);
  bool ShowsWhatItStores();
  bool HasExportRoute();
  std::vector<std::string> ClusterTenants();

  http::HttpClient client_;
  std::string flag_prefix_;
  std::string api_path_ = "/api/v1/";
  std::string query_;  // Empty, or starts with a question mark.
  bool has_answered_ = false;
  bool is_known_ = false;
  bool is_victoria_metrics_ = false;
  bool allows_native_ = false;
  std::optional<bool> shows_what_it_stores_;
  TimeRange aborted_ = TimeRange::Empty();  // The last range whose native export failed.
  uint64_t conflicts_ = 0;
};

}  // namespace millrace::cli
