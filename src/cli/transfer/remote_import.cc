#include "cli/transfer/remote_import.h"

#include <deque>
#include <future>
#include <iostream>
#include <optional>
#include <set>

#include "api/parameters.h"
#include "base/clock.h"
#include "base/crc32c.h"
#include "base/text.h"
#include "cli/transfer/checkpoint_file.h"
#include "cli/transfer/copy_windows.h"
#include "cli/transfer/late_expiry.h"
#include "cli/transfer/progress_bar.h"
#include "cli/transfer/source_store.h"
#include "cli/transfer/window_reading.h"
#include "formats/chunks/piece_framer.h"
#include "model/selector_text.h"

namespace millrace::cli {
namespace {

// This mark is the first timestamp that is not stored yet, and how many samples before it were
// outside the retention.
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
  MR_ASSIGN(plan.selectors, ParseMatchFlags(remote.selectors));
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

class RemoteImport {
 public:
  RemoteImport(const CopyPlan& plan, const RemoteImportOptions& remote,
               const HistoryImportOptions& options, SourceStore& source,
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
    const CheckpointFile::Mark mark = checkpoint_.Get(kCopyPart);
    TimeRange range = plan_.range;
    is_resumed_ = checkpoint_.Has(kCopyPart);
    if (is_resumed_) range.min = static_cast<Timestamp>(mark.next[0]);
    total_.expired = mark.next[1];
    LateExpiry late(uploader_, checkpoint_);
    const auto read = [this](TimeRange window, bool is_probe) {
      return CopyWindow(window, is_probe);
    };
    for (CopyWindows windows(range, remote_.window_ms, now_); !windows.done();) {
      const absl::Status copied = ReadCurrentWindow(windows, remote_.source.timeout_ms, read);
      if (!copied.ok()) {
        PrintOverBar(Cat(DescribeWindow(windows.current()), ": stopped: ", copied.message()));
        total_.Add(tally_);
        total_.has_failed = true;
        break;
      }
      Report(windows.current(), late);
      windows.Advance(has_samples_);
    }
    const bool has_expired = (!total_.has_failed && CountLateExpiry(late)) || total_.expired > 0;
    // A resumed copy would not remember the series of earlier windows, and would miss the
    // collision.
    if (joins_.has_found_join()) checkpoint_.Forget();
    checkpoint_.Close(total_.is_complete());
    return Summarize(has_expired);
  }

 private:
  using Upload = std::shared_future<absl::StatusOr<ServerReply>>;

  ExitCode Summarize(bool has_expired) const {
    std::cout << "In all: " << total_.Describe(options_.dry_run) << std::endl;
    if (total_.stored > 0 && !source_.is_victoria_metrics())
      std::cerr << "Any exemplars and metadata were left out: remote read does not carry them.\n";
    if (conflicts_ > 0) {
      std::cerr << "VictoriaMetrics has " << conflicts_
                << " more values at times that already have another. The greatest was copied.\n";
    }
    if (total_.is_complete()) NameEmptySelectors();
    if (total_.has_failed) return kExitFailed;
    if (!has_expired) return total_.is_complete() ? kExitOk : kExitSomeRefused;
    std::cerr << "The server does not hold the oldest samples, because of its retention. Lengthen "
                 "that and copy again, or leave them out with --start.\n";
    return kExitSomeRefused;
  }

  // That is no failure, since a source may be empty. But it is more often a typo.
  void NameEmptySelectors() const {
    for (const Selector& selector : plan_.selectors) {
      if (selectors_with_samples_.contains(&selector)) continue;
      std::cerr << "The source has no sample of " << FormatSelector(selector)
                << (is_resumed_ ? " in the time that was left to copy" : " in that time") << ".\n";
    }
  }

  // Returns whether there is any. If that cannot be found out, the copy has failed.
  bool CountLateExpiry(LateExpiry& late) {
    const absl::StatusOr<LateExpiry::Losses> losses = late.Count();
    if (!losses.ok()) {
      PrintOverBar(Cat("Stopped: ", losses.status().message()));
      total_.has_failed = true;
      return false;
    }
    total_.stored -= losses->samples;
    total_.expired += losses->samples;
    return losses->any();
  }

  absl::Status CopyWindow(TimeRange window, bool is_probe) {
    const absl::Status copied = TryWindow(window, is_probe);
    return absl::IsAborted(copied) ? TryWindow(window, is_probe) : copied;
  }

  absl::Status TryWindow(TimeRange window, bool is_probe) {
    conflicts_before_ = source_.conflicts();
    tally_ = {};
    has_samples_ = false;
    const absl::Status read = ReadWindow(window, is_probe);
    const absl::Status uploaded = AwaitUploads(0);
    progress_.Wipe();
    return uploaded.ok() ? read : uploaded;
  }

  // A probe uploads nothing, and stops at the first sample.
  absl::Status ReadWindow(TimeRange window, bool is_probe) {
    // The next pieces are read while one is stored. Small ones let a short copy overlap, and large
    // ones cost the server less.
    constexpr size_t kMaxWaitingPieces = 2;
    const uint64_t overlapped = std::clamp<uint64_t>(total_.stored, 512 << 10, 2 << 20);
    const uint64_t piece_samples = is_probe ? 1 : std::min(uploader_.piece_samples(), overlapped);
    const bool may_join = options_.relabeling != formats::Relabeling() && !options_.join_series;
    for (const Selector& selector : plan_.selectors) {
      const auto emit = [&](std::string_view frames, uint64_t samples) -> absl::Status {
        if (is_probe) return ProbeFoundSamples();
        has_samples_ = true;
        selectors_with_samples_.insert(&selector);
        MR_TRY(AwaitUploads(kMaxWaitingPieces));
        progress_.Show(window, total_.stored + tally_.stored);
        StartUpload(std::string(frames), samples);
        return absl::OkStatus();
      };
      formats::PieceFramer framer(options_.relabeling, window, piece_samples, emit,
                                  may_join ? &joins_ : nullptr);
      MR_TRY(source_.Read(selector, window, is_probe, framer));
      tally_.CountInvalid(framer.invalid(), framer.invalid_cause());
    }
    return absl::OkStatus();
  }

  // Uploads run one after the other, and none after one that failed.
  void StartUpload(std::string frames, uint64_t samples) {
    auto upload = [this, earlier = uploads_.empty() ? Upload() : uploads_.back(),
                   piece = std::move(frames), samples]() mutable -> absl::StatusOr<ServerReply> {
      // A future keeps its function, so this lets go of the earlier ones.
      if (const Upload before = std::move(earlier); before.valid()) MR_TRY(before.get().status());
      return uploader_.Upload(piece, samples);
    };
    uploads_.push_back(std::async(std::launch::async, std::move(upload)));
  }

  // Waits until only `left` are unfinished. The uploader has already retried, so its error ends the
  // copy.
  absl::Status AwaitUploads(size_t left) {
    absl::Status status;
    for (; uploads_.size() > left; uploads_.pop_front()) {
      const absl::StatusOr<ServerReply>& reply = uploads_.front().get();
      if (reply.ok()) tally_.CountExpiredApart(*reply);
      status.Update(reply.status());
    }
    return status.ok() ? status : absl::FailedPreconditionError(status.message());
  }

  void Report(TimeRange window, LateExpiry& late) {
    for (const std::string& problem : tally_.problems) std::cerr << problem << '\n';
    if (has_samples_ || tally_.refused > 0) {
      std::cout << DescribeWindow(window) << ": " << tally_.Describe(options_.dry_run)
                << (tally_.problems.empty() ? "" : "; incomplete") << std::endl;
    }
    total_.Add(tally_);
    conflicts_ += source_.conflicts() - conflicts_before_;
    late.AddPart(tally_, [this, window]() -> absl::StatusOr<UploadTally> {
      MR_TRY(CopyWindow(window, /*is_probe=*/false));
      return tally_;
    });
    // The checkpoint never moves past a problem, so the next run retries it.
    if (!total_.is_complete() || tally_.stored == 0 || window.max >= plan_.range.max) return;
    late.AddToCheckpoint(tally_);
    checkpoint_.Set(kCopyPart, {{static_cast<uint64_t>(window.max + 1), total_.expired}});
  }

  const CopyPlan& plan_;
  const RemoteImportOptions& remote_;
  const HistoryImportOptions& options_;
  SourceStore& source_;
  FrameUploader uploader_;
  CheckpointFile checkpoint_;
  const Timestamp now_ = SystemClock().NowMs();
  WindowProgress progress_{plan_.range, now_};
  UploadTally total_;
  formats::JoinCheck joins_;
  uint64_t conflicts_ = 0;
  bool is_resumed_ = false;
  std::set<const Selector*> selectors_with_samples_;
  // For the current attempt at a window.
  UploadTally tally_;
  bool has_samples_ = false;
  uint64_t conflicts_before_ = 0;
  std::deque<Upload> uploads_;  // While there are any, only they use `uploader_`.
};

}  // namespace

ExitCode ImportFromRemote(const RemoteImportOptions& remote, const HistoryImportOptions& options,
                          const http::ClientOptions& server, http::HttpClient& client) {
  const absl::StatusOr<CopyPlan> plan = PlanCopy(remote);
  if (!plan.ok()) return FailCommand("import", kExitUsage, plan.status());
  absl::StatusOr<SourceStore> source = SourceStore::Create(remote.source);
  if (!source.ok()) return FailCommand("import", kExitUsage, source.status());
  source->AllowNativeExport();
  return RemoteImport(*plan, remote, options, *source, server, client).Run();
}

}  // namespace millrace::cli
