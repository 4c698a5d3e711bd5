#include "cli/transfer/block_import.h"

#include <filesystem>
#include <iostream>

#include "base/text.h"
#include "cli/transfer/checkpoint_file.h"
#include "cli/transfer/late_expiry.h"
#include "cli/transfer/progress_bar.h"
#include "formats/chunks/piece_framer.h"
#include "formats/chunks/prom_block_framer.h"
#include "formats/tsdb/prom_block_finder.h"
#include "io/files.h"

namespace millrace::cli {
namespace {

// Identifies the import in its checkpoint, which is valid only for the same server, paths and
// labels.
std::string DescribeImportJob(std::span<const std::string> dirs,
                              const formats::Relabeling& relabeling, std::string_view url) {
  std::string job = Quote(url);
  for (const std::string& dir : dirs) {
    std::error_code error;
    job += Cat(" ", Quote(std::filesystem::canonical(dir, error).string()));
  }
  return job + relabeling.Describe();
}

std::string DescribeFoundBlock(const formats::FoundPromBlock& block, formats::Relabeler relabeler) {
  std::vector<LabelView> labels;
  relabeler.Apply({}, labels);
  return Cat(block.meta.ulid, " ", FormatTime(block.meta.range.min), " to ",
             FormatTime(block.meta.range.max), labels.empty() ? "" : " " + FormatLabels(labels));
}

// Fails if relabeling would merge two series. The first pass over the indexes collects the few
// series at risk. If there are any, a second pass looks for series that they would collide with.
// Damaged blocks are skipped here, and reported by the import.
absl::Status CheckForJoins(const formats::FoundPromBlocks& found,
                           const formats::Relabeling& relabeling) {
  formats::JoinCheck joins;
  for (const bool is_first_pass : {true, false}) {
    const auto is_needed = [&](const formats::Relabeler& relabeler) {
      return is_first_pass ? relabeler.changes_labels() : !joins.empty();
    };
    const auto check = [&](formats::Relabeler& relabeler, LabelsView labels) {
      if (!is_first_pass) return joins.Check(relabeler, labels);
      return relabeler.MayJoin(labels) ? joins.Remember(relabeler, labels) : absl::OkStatus();
    };
    for (const formats::FoundPromBlock& block : found.blocks) {
      formats::Relabeler relabeler(relabeling, block.meta.external_labels);
      if (!is_needed(relabeler)) continue;
      const auto reader = formats::PromBlockReader::Open(io::PosixFileSystem(), block.dir);
      while (reader.ok() && (*reader)->NextSeries().value_or(false))
        MR_TRY(check(relabeler, (*reader)->labels()));
    }
    for (const formats::PromHead& head : found.heads) {
      formats::Relabeler relabeler(relabeling);
      if (!is_needed(relabeler)) continue;
      MR_TRY(formats::VisitPromHeadSeries(
          head, [&](LabelsView labels) { return check(relabeler, labels); }));
    }
  }
  return absl::OkStatus();
}

class BlockImport {
 public:
  BlockImport(const HistoryImportOptions& options, FrameUploader& uploader,
              CheckpointFile& checkpoint)
      : options_(options),
        uploader_(uploader),
        checkpoint_(checkpoint),
        late_(uploader, checkpoint) {}

  ExitCode Run(const formats::FoundPromBlocks& found, absl::FunctionRef<void()> send_more) {
    for (const std::string& line : found.skipped) std::cerr << "Skipped " << line << '\n';
    for (const std::string& line : found.refused) std::cerr << "Refused " << line << '\n';
    for (const formats::FoundPromBlock& block : found.blocks) total_bytes_ += block.bytes;
    for (const formats::PromHead& head : found.heads) total_bytes_ += head.bytes();
    const absl::Status sent = ImportAll(found);
    if (!sent.ok()) {
      std::cerr << "Stopped at " << sent.message() << '\n';
      total_.has_failed = true;
    }
    send_more();
    const bool has_expired = sent.ok() && CountLateExpiry();

    // With a longer retention, the next run must send the expired samples again.
    checkpoint_.Close(total_.is_complete() || has_expired);
    std::cout << "In all: " << total_.Describe(options_.dry_run) << std::endl;
    if (total_.has_failed) return kExitFailed;
    return total_.is_complete() && found.refused.empty() && !has_expired ? kExitOk
                                                                         : kExitSomeRefused;
  }

 private:
  absl::Status ImportAll(const formats::FoundPromBlocks& found) {
    for (const formats::FoundPromBlock& block : found.blocks) {
      MR_TRY(Annotate(ImportBlock(block), Quote(block.dir)));
      done_bytes_ += block.bytes;
    }
    for (const formats::PromHead& head : found.heads) {
      MR_TRY(Annotate(ImportHead(head), Quote(head.dir)));
      done_bytes_ += head.bytes();
    }
    return absl::OkStatus();
  }

  // Returns whether there is any. If that cannot be found out, the import has failed.
  bool CountLateExpiry() {
    const absl::StatusOr<LateExpiry::Losses> losses = late_.Count();
    if (!losses.ok()) {
      std::cerr << "Stopped: " << losses.status().message() << '\n';
      total_.has_failed = true;
      return false;
    }
    total_.stored -= losses->samples;
    total_.refused += losses->samples;
    if (losses->samples > 0) {
      std::cerr << losses->samples << " of the samples above are older than the retention, now "
                << "that the store has newer ones. Lengthen that, and import again.\n";
    }
    if (losses->of_earlier_run)
      std::cerr << "Samples that the interrupted run stored are older than the retention now.\n";
    return losses->any();
  }

  // Prints the result of a block or a head, and adds it to the total.
  void Report(std::string_view name, std::string_view description, bool was_sent) {
    for (const std::string& problem : tally_.problems) std::cerr << name << ": " << problem << '\n';
    std::cout << description << ": " << tally_.Describe(options_.dry_run)
              << (tally_.problems.empty() && was_sent ? "" : "; incomplete") << std::endl;
    total_.Add(tally_);
  }

  // A log changes while Prometheus runs, so it has no mark, and each run sends all of it.
  absl::Status ImportHead(const formats::PromHead& head) {
    tally_ = {};
    formats::PromHeadReport report;
    absl::Status sent = SendHead(head, report);
    const std::string name = Cat("The WAL of ", Quote(head.dir));
    Report(name, name, sent.ok());
    late_.AddPart(tally_, [this, &head]() -> absl::StatusOr<UploadTally> {
      tally_ = {};
      formats::PromHeadReport again;
      MR_TRY(SendHead(head, again));
      return tally_;
    });
    if (report.without_series > 0) {
      std::cerr << name << " has " << report.without_series
                << " samples without labels, which Prometheus cannot read either.\n";
    }
    if (report.has_exemplars_or_metadata)
      std::cerr << name << " has exemplars or metadata, which were left out.\n";
    return sent;
  }

  absl::Status SendHead(const formats::PromHead& head, formats::PromHeadReport& report) {
    ProgressBar bar;
    const auto emit = [&](std::string_view frames, uint64_t samples) -> absl::Status {
      bar.Show(done_bytes_ + report.bytes_read, total_bytes_);
      MR_ASSIGN(const ServerReply reply, uploader_.Upload(frames, samples));
      tally_.Count(reply);
      return absl::OkStatus();
    };
    formats::PieceFramer framer(options_.relabeling, {}, uploader_.piece_samples(), emit);
    MR_TRY(formats::ReplayPromHead(
        head, [&](auto... samples) { return framer.Add(samples...); },
        [&](const absl::Status& damage) { tally_.AddFailure(std::string(damage.message())); },
        report));
    tally_.CountInvalid(framer.invalid(), framer.invalid_cause());
    return framer.Finish();
  }

  absl::Status ImportBlock(const formats::FoundPromBlock& block) {
    const CheckpointFile::Mark mark = checkpoint_.Get(block.meta.ulid);
    if (mark.is_done) return absl::OkStatus();
    const formats::PromBlockPosition start = {mark.next[0], mark.next[1]};
    absl::Status sent = SendBlock(block, start, /*is_first_time=*/true);
    const formats::Relabeler relabeler(options_.relabeling, block.meta.external_labels);
    Report(block.meta.ulid, DescribeFoundBlock(block, relabeler), sent.ok());
    late_.AddPart(tally_, [this, &block, start]() -> absl::StatusOr<UploadTally> {
      MR_TRY(SendBlock(block, start, /*is_first_time=*/false));
      return tally_;
    });
    return sent;
  }

  absl::Status SendBlock(const formats::FoundPromBlock& block, formats::PromBlockPosition start,
                         bool is_first_time) {
    tally_ = {};
    const auto reader = formats::PromBlockReader::Open(io::PosixFileSystem(), block.dir);
    if (!reader.ok()) {
      tally_.AddFailure(std::string(reader.status().message()));
      // A block that is unreadable from the start does not keep the others out.
      return is_first_time ? absl::OkStatus() : reader.status();
    }
    formats::PromBlockFramer framer(
        **reader, formats::Relabeler(options_.relabeling, block.meta.external_labels), start);
    ProgressBar bar;
    for (formats::PromBlockFramer::Piece piece; !piece.is_last;) {
      bar.Show(done_bytes_ + (*reader)->progress() * block.bytes, total_bytes_);
      piece = framer.Next(uploader_.piece_samples());
      tally_.unreadable_chunks += piece.unreadable_chunks;
      if (!piece.damage.ok()) tally_.AddFailure(std::string(piece.damage.message()));
      MR_ASSIGN(const ServerReply reply, uploader_.Upload(piece.frames, piece.samples));
      tally_.Count(reply);
      // The checkpoint never moves past a problem, so the next run retries it.
      if (!tally_.problems.empty() || !is_first_time) continue;
      late_.AddToCheckpoint(tally_);
      checkpoint_.Set(block.meta.ulid,
                      {{piece.next.series_offset, piece.next.chunk}, piece.is_last});
    }
    return absl::OkStatus();
  }

  const HistoryImportOptions& options_;
  FrameUploader& uploader_;
  CheckpointFile& checkpoint_;
  LateExpiry late_;
  uint64_t total_bytes_ = 0;
  uint64_t done_bytes_ = 0;
  UploadTally total_;
  UploadTally tally_;  // Of the current block or head.
};

}  // namespace

ExitCode ImportBlocks(std::span<const std::string> dirs, const HistoryImportOptions& options,
                      const http::ClientOptions& server, http::HttpClient& client,
                      absl::FunctionRef<void()> send_more) {
  const formats::FoundPromBlocks found = formats::FindPromBlocks(io::PosixFileSystem(), dirs);
  if (!options.join_series) {
    if (const absl::Status apart = CheckForJoins(found, options.relabeling); !apart.ok())
      return FailCommand("import", kExitFailed, Annotate(apart, "no block was imported"));
  }
  FrameUploader uploader(client, server.timeout_ms, options);
  CheckpointFile checkpoint(io::PosixFileSystem(), options.resume_dir,
                            DescribeImportJob(dirs, options.relabeling, server.url),
                            options.dry_run);
  const absl::StatusOr<std::string> server_run = uploader.IdentifyServer();
  if (!server_run.ok()) return FailCommand("import", kExitFailed, server_run.status());
  checkpoint.Load(*server_run);
  return BlockImport(options, uploader, checkpoint).Run(found, send_more);
}

}  // namespace millrace::cli
