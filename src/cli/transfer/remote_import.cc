#include "cli/transfer/remote_import.h"

#include <future>
#include <iostream>
#include <optional>

#include "api/parameters.h"
#include "base/clock.h"
#include "base/crc32c.h"
#include "base/text.h"
#include "cli/transfer/checkpoint_file.h"
#include "cli/transfer/copy_windows.h"
#include "cli/transfer/oldest_chunk.h"
#include "cli/transfer/progress_bar.h"
#include "cli/transfer/source_store.h"
#include "cli/transfer/window_reading.h"
#include "formats/chunks/piece_framer.h"
#include "model/selector_text.h"

namespace millrace::cli {
namespace {

// A copy has two marks in its checkpoint. One is the first timestamp that is not stored yet, and
// how many samples before it were outside the retention. The other is the oldest sample's time.
constexpr const char* kCopyPart = "time";
constexpr const char* kOldestPart = "oldest";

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
    if (checkpoint_.Has(kCopyPart)) range.min = static_cast<Timestamp>(mark.next[0]);
    total_.expired = mark.next[1];
    if (checkpoint_.Has(kOldestPart))
      oldest_of_earlier_run_ = static_cast<Timestamp>(checkpoint_.Get(kOldestPart).next[0]);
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
      Report(windows.current());
      windows.Advance(has_samples_);
    }
    const bool has_expired = total_.expired > 0 || (!total_.has_failed && HasOldestExpired());
    // A resumed copy would not remember the series of earlier windows, and would miss the
    // collision.
    if (joins_.has_found_join()) checkpoint_.Forget();
    checkpoint_.Close(total_.is_complete());
    return Summarize(has_expired);
  }

 private:
  ExitCode Summarize(bool has_expired) const {
    std::cout << "In all: " << total_.Describe(options_.dry_run) << std::endl;
    if (total_.stored > 0 && !source_.is_victoria_metrics())
      std::cerr << "Any exemplars and metadata were left out: remote read does not carry them.\n";
    if (source_.conflicts() > 0) {
      std::cerr << "VictoriaMetrics has " << source_.conflicts()
                << " more values at times that already have another. The greatest was copied.\n";
    }
    if (total_.is_complete() && total_.stored + total_.expired == 0)
      std::cerr << "The source has no such sample.\n";
    if (total_.has_failed) return kExitFailed;
    if (!has_expired) return total_.is_complete() ? kExitOk : kExitSomeRefused;
    std::cerr << "The server does not hold the oldest samples, because of its retention. Lengthen "
                 "that and copy again, or leave them out with --start.\n";
    return kExitSomeRefused;
  }

  // If that cannot be found out, the copy has failed.
  bool HasOldestExpired() {
    const absl::Status sent = SendOldestAgain();
    if (sent.ok()) return tally_.expired > 0;
    PrintOverBar(Cat("Cannot check that the oldest samples are still held: ", sent.message()));
    total_.has_failed = true;
    return false;
  }

  absl::Status SendOldestAgain() {
    if (const std::optional<Timestamp> time = oldest_of_earlier_run_)
      return CopyWindow({*time, *time}, /*is_probe=*/false);
    tally_ = {};
    if (oldest_.frame().empty()) return absl::OkStatus();
    MR_ASSIGN(const ServerReply reply, uploader_.Upload(oldest_.frame(), 0));
    tally_.CountExpiredApart(reply);
    return absl::OkStatus();
  }

  absl::Status CopyWindow(TimeRange window, bool is_probe) {
    tally_ = {};
    has_samples_ = false;
    const absl::Status read = ReadWindow(window, is_probe);
    const absl::Status uploaded = AwaitUpload();
    progress_.Wipe();
    return uploaded.ok() ? read : uploaded;
  }

  // A probe uploads nothing, and stops at the first sample.
  absl::Status ReadWindow(TimeRange window, bool is_probe) {
    // Small pieces keep both servers busy: the next is read while one is stored.
    constexpr uint64_t kOverlappedPieceSamples = 512 << 10;
    const uint64_t piece_samples =
        is_probe ? 1 : std::min(uploader_.piece_samples(), kOverlappedPieceSamples);
    const auto emit = [&](std::string_view frames, uint64_t samples) -> absl::Status {
      if (is_probe) return ProbeFoundSamples();
      has_samples_ = true;
      if (total_.stored == 0) oldest_.Consider(frames);
      MR_TRY(AwaitUpload());
      progress_.Show(window, total_.stored + tally_.stored);
      upload_ = std::async(std::launch::async, [this, piece = std::string(frames), samples] {
        return uploader_.Upload(piece, samples);
      });
      return absl::OkStatus();
    };
    const bool may_join = options_.relabeling != formats::Relabeling() && !options_.join_series;
    for (const Selector& selector : plan_.selectors) {
      formats::PieceFramer framer(options_.relabeling, window, piece_samples, emit,
                                  may_join ? &joins_ : nullptr);
      MR_TRY(source_.Read(selector, window, is_probe, framer));
      tally_.CountInvalid(framer.invalid(), framer.invalid_cause());
    }
    return absl::OkStatus();
  }

  // The uploader has already retried, so its error ends the copy.
  absl::Status AwaitUpload() {
    if (!upload_.valid()) return absl::OkStatus();
    const absl::StatusOr<ServerReply> reply = upload_.get();
    if (!reply.ok()) return absl::FailedPreconditionError(reply.status().message());
    tally_.CountExpiredApart(*reply);
    return absl::OkStatus();
  }

  void Report(TimeRange window) {
    for (const std::string& problem : tally_.problems) std::cerr << problem << '\n';
    if (has_samples_ || tally_.refused > 0) {
      std::cout << DescribeWindow(window) << ": " << tally_.Describe(options_.dry_run)
                << (tally_.problems.empty() ? "" : "; incomplete") << std::endl;
    }
    total_.Add(tally_);
    // The checkpoint never moves past a problem, so the next run retries it.
    if (!total_.is_complete() || tally_.stored == 0 || window.max >= plan_.range.max) return;
    checkpoint_.AddUnsaved(kOldestPart, {{static_cast<uint64_t>(oldest_.time()), 0}});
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
  OldestChunk oldest_;
  std::optional<Timestamp> oldest_of_earlier_run_;
  // For the current attempt at a window.
  UploadTally tally_;
  bool has_samples_ = false;
  std::future<absl::StatusOr<ServerReply>> upload_;  // While it runs, only it uses `uploader_`.
};

}  // namespace

ExitCode ImportFromRemote(const RemoteImportOptions& remote, const HistoryImportOptions& options,
                          const http::ClientOptions& server, http::HttpClient& client) {
  const absl::StatusOr<CopyPlan> plan = PlanCopy(remote);
  if (!plan.ok()) return FailCommand("import", kExitUsage, plan.status());
  absl::StatusOr<SourceStore> source = SourceStore::Create(remote.source);
  if (!source.ok()) return FailCommand("import", kExitUsage, source.status());
  return RemoteImport(*plan, remote, options, *source, server, client).Run();
}

}  // namespace millrace::cli
