#include "cli/transfer/remote_import.h"

#include <iostream>
#include <optional>

#include "api/parameters.h"
#include "base/clock.h"
#include "base/crc32c.h"
#include "base/text.h"
#include "cli/transfer/checkpoint_file.h"
#include "cli/transfer/copy_windows.h"
#include "cli/transfer/progress_bar.h"
#include "cli/transfer/remote_read_client.h"
#include "formats/chunks/read_reply_framer.h"
#include "model/selector_text.h"
#include "promql/parser/parser.h"

namespace millrace::cli {
namespace {

// A copy has one mark in its checkpoint: the first timestamp that is not stored yet.
constexpr const char* kCopyPart = "time";

struct CopyPlan {
  std::vector<Selector> selectors;
  TimeRange range;
};

absl::StatusOr<Timestamp> CopyBound(std::string_view flag, std::string_view text, Timestamp open) {
  if (text.empty()) return open;
  if (const std::optional<Timestamp> time = api::ParseApiTime(text)) return *time;
  return absl::InvalidArgumentError(
      Cat(flag, ": ", Quote(text), " is neither Unix seconds nor an RFC 3339 time"));
}

absl::StatusOr<CopyPlan> PlanCopy(const RemoteImportOptions& remote) {
  CopyPlan plan;
  std::vector<std::string> texts = remote.selectors;
  if (texts.empty()) texts.emplace_back(R"({__name__!=""})");
  for (const std::string& text : texts) {
    absl::StatusOr<Selector> selector = promql::ParseSelector(text);
    MR_TRY(Annotate(selector.status(), Cat("--match ", Quote(text))));
    plan.selectors.push_back(*std::move(selector));
  }
  MR_ASSIGN(plan.range.min, CopyBound("--start", remote.start, kMinTime));
  MR_ASSIGN(plan.range.max, CopyBound("--end", remote.end, kMaxTime));
  if (plan.range.empty()) return absl::InvalidArgumentError("--end is before --start");
  return plan;
}

// Identifies the copy in its checkpoint, which is valid only for the same two servers, selection
// and labels. The source's URL may have a secret in its query, so only its checksum is saved.
std::string DescribeCopyJob(const CopyPlan& plan, const formats::Relabeling& relabeling,
                            std::string_view from, std::string_view to) {
  std::string job =
      Cat(Quote(to), " from ", Crc32c(from), " ", plan.range.min, " ", plan.range.max);
  for (const Selector& selector : plan.selectors) job += Cat(" ", Quote(FormatSelector(selector)));
  return job + relabeling.Describe();
}

std::string DescribeWindow(TimeRange window) {
  if (window.min == kMinTime) return Cat("Up to ", FormatTime(window.max));
  if (window.max == kMaxTime) return Cat("From ", FormatTime(window.min));
  return Cat(FormatTime(window.min), " to ", FormatTime(window.max));
}

class RemoteImport {
 public:
  RemoteImport(const CopyPlan& plan, const RemoteImportOptions& remote,
               const HistoryImportOptions& options, RemoteReadClient& source,
               const http::ClientOptions& server, http::HttpClient& client)
      : plan_(plan),
        remote_(remote),
        options_(options),
        source_(source),
        uploader_(client, server.timeout_ms, options),
        checkpoint_(io::PosixFileSystem(), options.resume_dir,
                    DescribeCopyJob(plan, options.relabeling, remote.source.url, server.url),
                    options.dry_run) {}

  ExitCode Run() {
    const absl::StatusOr<std::string> server_run = uploader_.IdentifyServer();
    if (!server_run.ok()) return FailCommand("import", kExitFailed, server_run.status());
    checkpoint_.Load(*server_run);
    const auto next = static_cast<Timestamp>(checkpoint_.Get(kCopyPart).next[0]);
    const TimeRange range = {checkpoint_.Has(kCopyPart) ? next : plan_.range.min, plan_.range.max};
    for (CopyWindows windows(range, remote_.window_ms, now_); !windows.done();) {
      if (const absl::Status copied = CopyNextWindow(windows); !copied.ok()) {
        PrintOverBar(Cat(DescribeWindow(windows.current()), ": stopped: ", copied.message()));
        total_.Add(tally_);
        total_.has_failed = true;
        break;
      }
    }
    // A resumed copy would not remember the series of earlier windows, and would miss the
    // collision.
    if (joins_.has_found_join()) checkpoint_.Forget();
    checkpoint_.Close(total_.is_complete());
    std::cout << "In all: " << total_.Describe(options_.dry_run) << std::endl;
    if (total_.stored > 0)
      std::cerr << "Any exemplars and metadata were left out: remote read does not carry them.\n";
    if (total_.is_complete() && total_.stored + total_.expired == 0)
      std::cerr << "The source has no such sample.\n";
    if (total_.has_failed) return kExitFailed;
    return total_.is_complete() ? kExitOk : kExitSomeRefused;
  }

 private:
  absl::Status CopyNextWindow(CopyWindows& windows) {
    for (RetryBackoff backoff(remote_.source.timeout_ms);;) {
      const TimeRange window = windows.current();
      const bool is_probe = windows.is_probe();
      absl::Status read = ReadWindow(window, is_probe);
      MR_TRY(upload_status_);
      if (read.ok()) {
        Report(window);
        windows.Advance(has_samples_);
        return absl::OkStatus();
      }
      if (absl::IsFailedPrecondition(read)) return read;
      // A source that timed out or cut off its reply looks the same as one that is down, so this
      // both narrows the window and backs off.
      const bool is_narrower = windows.Narrow();
      if (absl::IsUnavailable(read) || absl::IsDeadlineExceeded(read)) {
        if (!backoff.Wait(read)) return read;
      } else if (!is_narrower) {
        return window.min >= 0 && window.min <= now_
                   ? read
                   : Annotate(read,
                              "the source may not accept this time range; narrow it with --start "
                              "and --end");
      } else if (!is_probe) {
        PrintOverBar(Cat("Trying a shorter window: ", read.message()));
      }
    }
  }

  // A probe uploads nothing, and stops with an error at the first sample.
  absl::Status ReadWindow(TimeRange window, bool is_probe) {
    tally_ = {};
    has_samples_ = false;
    ProgressBar bar;
    const auto emit = [&](std::string_view frames, uint64_t samples) -> absl::Status {
      if (is_probe) return absl::CancelledError("the window has samples");
      has_samples_ = true;
      ShowProgress(window, bar);
      const absl::StatusOr<ServerReply> reply = uploader_.Upload(frames, samples);
      if (reply.ok()) tally_.CountExpiredApart(*reply);
      return upload_status_ = reply.status();
    };
    const bool may_join = options_.relabeling != formats::Relabeling() && !options_.join_series;
    for (const Selector& selector : plan_.selectors) {
      MR_ASSIGN(const remote::ReadForm form, source_.Ask(selector, window));
      formats::ReadReplyFramer framer(options_.relabeling, window,
                                      is_probe ? 1 : uploader_.piece_samples(), emit,
                                      may_join ? &joins_ : nullptr);
      MR_TRY(framer.Read(source_.reply(), form));
      tally_.refused += framer.invalid();
      if (framer.invalid() > 0) tally_.AddProblem(framer.invalid_cause());
    }
    return absl::OkStatus();
  }

  // Progress is measured in time, from the first window with a sample to now.
  void ShowProgress(TimeRange window, ProgressBar& bar) {
    const Timestamp last = std::clamp<Timestamp>(plan_.range.max, 0, now_);
    const Timestamp at = std::clamp<Timestamp>(window.min, 0, last);
    if (first_time_ == 0) first_time_ = at;
    bar.Show(at - first_time_, last - first_time_ + 1,
             Cat(", ", total_.stored + tally_.stored, " samples"));
  }

  void Report(TimeRange window) {
    for (const std::string& problem : tally_.problems) std::cerr << problem << '\n';
    if (has_samples_ || tally_.refused > 0) {
      std::cout << DescribeWindow(window) << ": " << tally_.Describe(options_.dry_run)
                << (tally_.problems.empty() ? "" : "; incomplete") << std::endl;
    }
    total_.Add(tally_);
    // The checkpoint never moves past a problem, so the next run retries it.
    if (total_.is_complete() && tally_.stored > 0 && window.max < plan_.range.max)
      checkpoint_.Set(kCopyPart, {{static_cast<uint64_t>(window.max + 1)}});
  }

  const CopyPlan& plan_;
  const RemoteImportOptions& remote_;
  const HistoryImportOptions& options_;
  RemoteReadClient& source_;
  FrameUploader uploader_;
  CheckpointFile checkpoint_;
  const Timestamp now_ = SystemClock().NowMs();
  Timestamp first_time_ = 0;
  UploadTally total_;
  formats::JoinCheck joins_;
  absl::Status upload_status_;
  // For the current attempt at a window.
  UploadTally tally_;
  bool has_samples_ = false;
};

}  // namespace

ExitCode ImportFromRemote(const RemoteImportOptions& remote, const HistoryImportOptions& options,
                          const http::ClientOptions& server, http::HttpClient& client) {
  const absl::StatusOr<CopyPlan> plan = PlanCopy(remote);
  if (!plan.ok()) return FailCommand("import", kExitUsage, plan.status());
  absl::StatusOr<RemoteReadClient> source = RemoteReadClient::Create(remote.source);
  if (!source.ok()) return FailCommand("import", kExitUsage, source.status());
  return RemoteImport(*plan, remote, options, *source, server, client).Run();
}

}  // namespace millrace::cli
