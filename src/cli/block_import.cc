#include "cli/block_import.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>
#include <thread>

#include "base/text.h"
#include "cli/progress_bar.h"
#include "cli/resume_file.h"
#include "cli/server_reply.h"
#include "formats/prom_block_finder.h"
#include "io/files.h"

namespace millrace {
namespace {

using SteadyClock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr uint64_t kMostPieceSamples = 8 << 20;
constexpr uint64_t kThrottledPiecesPerSecond = 10;
constexpr size_t kProblemsShownPerBlock = 10;

// Takes the line that the progress bar is on.
void PrintOverBar(std::string_view notice) {
  std::cerr << (isatty(STDERR_FILENO) == 1 ? "\r\x1b[K" : "") << notice << '\n';
}

std::string DefaultResumeDir() {
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state != '\0') return JoinPath(state, "millrace");
  const char* home = std::getenv("HOME");
  return JoinPath(home != nullptr ? home : "/", ".local/state/millrace");
}

// Progress holds only for the same server, paths and labels.
std::string DescribeImportJob(std::span<const std::string> dirs, const Relabeling& relabeling,
                              std::string_view url) {
  std::string job = Quote(url);
  for (const std::string& dir : dirs) {
    std::error_code error;
    job += Cat(" ", Quote(std::filesystem::canonical(dir, error).string()));
  }
  for (const std::string& name : relabeling.dropped) job += Cat(" -", Quote(name));
  for (const auto& [name, value] : relabeling.added) job += Cat(" +", Quote(name), Quote(value));
  return job;
}

std::string DescribeFoundBlock(const FoundPromBlock& block, const LabelMap& added) {
  std::vector<LabelView> labels;
  for (const auto& [name, value] : added) labels.push_back({name, value});
  return Cat(block.meta.ulid, " ", FormatTime(block.meta.range.min), " to ",
             FormatTime(block.meta.range.max), labels.empty() ? "" : " " + FormatLabels(labels));
}

// What a server that refuses nothing would answer.
ServerReply CheckFrames(std::string_view frames) {
  ServerReply reply;
  StringSource in(frames);
  reply.error = std::string(ReadPromFrames(in, [&](uint64_t /*entry*/, LabelsView /*labels*/,
                                                   const SampleBatchView& batch) {
                              reply.stored += batch.size();
                              return absl::OkStatus();
                            }).message());
  return reply;
}

// Posts frames, no faster than asked, and again while the server is away or busy.
class FrameUploader {
 public:
  FrameUploader(HttpClient& client, int64_t patience_ms, uint64_t samples_per_second)
      : client_(client), patience_(patience_ms), samples_per_second_(samples_per_second) {}

  uint64_t piece_samples() const {
    if (samples_per_second_ == 0) return kMostPieceSamples;
    return std::clamp<uint64_t>(samples_per_second_ / kThrottledPiecesPerSecond, 1,
                                kMostPieceSamples);
  }

  // An error means that no other piece would fare better.
  absl::StatusOr<ServerReply> Upload(const PromBlockFramer::Piece& piece) {
    std::this_thread::sleep_until(next_due_);
    const SteadyClock::time_point began = SteadyClock::now();
    if (samples_per_second_ != 0) {
      next_due_ =
          began + std::chrono::microseconds(piece.samples * 1'000'000 / samples_per_second_);
    }
    for (auto pause = 100ms;; pause = std::min(2 * pause, 10'000ms)) {
      absl::StatusOr<ServerReply> reply = Post(piece.frames);
      // An address that has never answered is more likely wrong than restarting.
      if (!absl::IsUnavailable(reply.status()) || !has_answered_ ||
          SteadyClock::now() - began > patience_) {
        return reply;
      }
      PrintOverBar(Cat("Trying again: ", reply.status().message()));
      std::this_thread::sleep_for(pause);
    }
  }

 private:
  absl::StatusOr<ServerReply> Post(std::string_view frames) {
    MR_ASSIGN(const ClientReply head, client_.Send({.method = "POST",
                                                    .target = "/api/v1/import",
                                                    .headers = {{"Content-Type", kPromFramesType}},
                                                    .body = frames}));
    has_answered_ = true;
    MR_ASSIGN(const std::string body, client_.ReadBody());
    ServerReply reply = ParseServerReply(head.status, body);
    if (reply.error.empty() || head.status == 400) return reply;
    const bool may_pass = head.status == 429 || (head.status >= 502 && head.status <= 504);
    return may_pass ? absl::UnavailableError(reply.error) : absl::UnknownError(reply.error);
  }

  HttpClient& client_;
  const std::chrono::milliseconds patience_;
  const uint64_t samples_per_second_;
  SteadyClock::time_point next_due_;
  bool has_answered_ = false;
};

class BlockImport {
 public:
  // A dry run has no `resume`.
  BlockImport(const BlockImportOptions& options, FrameUploader& uploader, ResumeFile* resume)
      : options_(options), uploader_(uploader), resume_(resume) {}

  ExitCode Run(const FoundPromBlocks& found) {
    for (const std::string& note : found.skipped) std::cerr << "Skipped " << note << '\n';
    for (const std::string& note : found.refused) std::cerr << "Refused " << note << '\n';
    if (resume_ != nullptr && !resume_->empty()) {
      std::cerr << "Resuming; to start over, delete " << resume_->path() << '\n';
    }
    for (const FoundPromBlock& block : found.blocks) total_bytes_ += block.bytes;
    for (const FoundPromBlock& block : found.blocks) {
      if (const absl::Status sent = ImportBlock(block); !sent.ok()) {
        std::cerr << "Stopped at " << Quote(block.dir) << ": " << sent.message() << '\n';
        has_failed_ = true;
        break;
      }
      done_bytes_ += block.bytes;
    }
    const bool is_whole = !has_failed_ && total_.refused == 0;
    if (resume_ != nullptr && is_whole) WarnOnce(resume_->Remove());
    if (resume_ != nullptr && !is_whole && !resume_->empty()) WarnOnce(resume_->Save());
    std::cout << "In all: " << Describe(total_) << std::endl;
    if (has_failed_) return kExitFailed;
    return is_whole && found.refused.empty() ? kExitOk : kExitSomeRefused;
  }

 private:
  struct Tally {
    uint64_t stored = 0;
    uint64_t refused = 0;
    uint64_t unreadable_chunks = 0;
  };

  std::string Describe(const Tally& tally) const {
    return Cat(tally.stored, options_.dry_run ? " samples checked" : " samples stored",
               tally.refused == 0 ? "" : Cat(", ", tally.refused, " refused"),
               tally.unreadable_chunks == 0
                   ? ""
                   : Cat(", ", tally.unreadable_chunks, " chunks unreadable"));
  }

  absl::Status ImportBlock(const FoundPromBlock& block) {
    const ResumeFile::Mark mark =
        resume_ != nullptr ? resume_->Get(block.meta.ulid) : ResumeFile::Mark{};
    if (mark.is_done) return absl::OkStatus();
    const Relabeling relabeling = options_.relabeling.After(block.meta.external_labels);
    tally_ = {};
    problems_.clear();
    absl::Status sent;
    if (const auto reader = PromBlockReader::Open(PosixFileSystem(), block.dir); reader.ok()) {
      PromBlockFramer framer(**reader, relabeling, mark.next);
      sent = SendPieces(block, **reader, framer);
    } else {
      NoteFailure(std::string(reader.status().message()));
    }
    for (const std::string& problem : problems_) {
      std::cerr << block.meta.ulid << ": " << problem << '\n';
    }
    std::cout << DescribeFoundBlock(block, relabeling.added) << ": " << Describe(tally_)
              << (problems_.empty() && sent.ok() ? "" : "; incomplete") << std::endl;
    total_.stored += tally_.stored;
    total_.refused += tally_.refused;
    total_.unreadable_chunks += tally_.unreadable_chunks;
    return sent;
  }

  absl::Status SendPieces(const FoundPromBlock& block, const PromBlockReader& reader,
                          PromBlockFramer& framer) {
    ProgressBar bar;
    for (PromBlockFramer::Piece piece; !piece.is_last;) {
      bar.Show(done_bytes_ + reader.progress() * block.bytes, total_bytes_);
      piece = framer.Next(uploader_.piece_samples());
      tally_.unreadable_chunks += piece.unreadable_chunks;
      if (!piece.damage.ok()) NoteFailure(std::string(piece.damage.message()));
      MR_ASSIGN(const ServerReply reply,
                options_.dry_run ? CheckFrames(piece.frames) : uploader_.Upload(piece));
      Count(reply);
      // The mark never passes a problem, so the next run meets it again.
      if (resume_ == nullptr || !problems_.empty()) continue;
      resume_->Set(block.meta.ulid, {piece.next, piece.is_last});
      if (SteadyClock::now() < next_save_) continue;
      WarnOnce(resume_->Save());
      next_save_ = SteadyClock::now() + 1s;
    }
    return absl::OkStatus();
  }

  void Count(const ServerReply& reply) {
    tally_.stored += reply.stored;
    tally_.refused += reply.refused;
    // A refusal's place in a request means nothing to the user, and its text names the series.
    for (const std::string& refusal : reply.refusals) Note(refusal.substr(refusal.find(": ") + 2));
    if (!reply.error.empty() && (!reply.has_only_refusals || reply.refusals.empty())) {
      NoteFailure(reply.error);
    }
  }

  void Note(std::string problem) {
    if (problems_.size() < kProblemsShownPerBlock) problems_.push_back(std::move(problem));
  }
  void NoteFailure(std::string problem) {
    has_failed_ = true;
    Note(std::move(problem));
  }

  void WarnOnce(const absl::Status& saved) {
    if (saved.ok() || std::exchange(has_warned_, true)) return;
    PrintOverBar(Cat("Progress cannot be noted (--resume-dir): ", saved.message()));
  }

  const BlockImportOptions& options_;
  FrameUploader& uploader_;
  ResumeFile* const resume_;
  SteadyClock::time_point next_save_ = SteadyClock::now() + 1s;
  uint64_t total_bytes_ = 0;
  uint64_t done_bytes_ = 0;
  Tally total_;
  bool has_failed_ = false;
  bool has_warned_ = false;
  // Of the current block.
  Tally tally_;
  std::vector<std::string> problems_;
};

}  // namespace

ExitCode ImportBlocks(std::span<const std::string> dirs, const BlockImportOptions& options,
                      const ClientOptions& server, HttpClient& client) {
  std::optional<ResumeFile> resume;
  if (!options.dry_run) {
    resume.emplace(PosixFileSystem(),
                   options.resume_dir.empty() ? DefaultResumeDir() : options.resume_dir,
                   DescribeImportJob(dirs, options.relabeling, server.url));
  }
  FrameUploader uploader(client, server.timeout_ms, options.max_samples_per_second);
  return BlockImport(options, uploader, resume.has_value() ? &*resume : nullptr)
      .Run(FindPromBlocks(PosixFileSystem(), dirs));
}

}  // namespace millrace
