#include "cli/transfer/checkpoint_file.h"

#include <cstdlib>

#include "base/crc32c.h"
#include "base/text.h"
#include "cli/transfer/progress_bar.h"
#include "io/files.h"

namespace millrace::cli {
namespace {

// The header, a checksum of the rest, the job, and then a name and a mark for each part.
constexpr io::FileFormat kCheckpointFormat = {"MRrs", 1};

std::string DefaultCheckpointDir() {
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state != '\0') return io::JoinPath(state, "millrace");
  const char* home = std::getenv("HOME");
  return io::JoinPath(home != nullptr ? home : "/", ".local/state/millrace");
}

}  // namespace

CheckpointFile::CheckpointFile(io::FileSystem& fs, std::string dir, std::string job, bool dry_run)
    : fs_(fs),
      dir_(dir.empty() ? DefaultCheckpointDir() : std::move(dir)),
      job_(std::move(job)),
      name_(Cat("import-", absl::Hex(Crc32c(job_), absl::kZeroPad8))),
      dry_run_(dry_run) {}

void CheckpointFile::Load(std::string_view server_run) {
  if (dry_run_) return;
  job_ += Cat(" into ", server_run);
  // Without marks the import starts over, which is always safe.
  const absl::StatusOr<std::string> bytes = io::ReadFile(fs_, path());
  if (!bytes.ok() || !kCheckpointFormat.CheckHeader(*bytes, name_).ok()) return;
  ByteReader in(*bytes);
  in.Bytes(io::FileFormat::kHeaderBytes);
  const auto checksum = in.Fixed<uint32_t>();
  if (checksum != Crc32c(in.rest())) return;
  if (in.String() != job_) {
    PrintOverBar("Starting over: the server has restarted, and may no longer have what was sent");
    Forget();
    return;
  }
  while (!in.empty()) {
    const std::string part(in.String());
    marks_[part] = {{in.Varint(), in.Varint()}, in.Varint() != 0};
  }
  PrintOverBar(Cat("Resuming; to start over, delete ", path()));
}

std::string CheckpointFile::path() const { return io::JoinPath(dir_, name_); }

CheckpointFile::Mark CheckpointFile::Get(const std::string& part) const {
  const auto found = marks_.find(part);
  return found == marks_.end() ? Mark{} : found->second;
}

absl::Status CheckpointFile::Save() const {
  ByteBuffer body;
  PutString(body, job_);
  for (const auto& [part, mark] : marks_) {
    PutString(body, part);
    PutVarint(body, mark.next[0]);
    PutVarint(body, mark.next[1]);
    PutVarint(body, mark.is_done ? 1 : 0);
  }
  ByteBuffer file;
  kCheckpointFormat.PutHeader(file);
  PutFixed(file, Crc32c(body.view()));
  file.append(body.view());
  MR_TRY(io::MakeDirs(fs_, dir_));
  return io::ReplaceFile(fs_, dir_, name_, file.view());
}

void CheckpointFile::Set(const std::string& part, Mark mark) {
  if (dry_run_) return;
  marks_[part] = mark;
  if (std::chrono::steady_clock::now() - last_save_ < std::chrono::seconds(1)) return;
  WarnOnce(Save());
  last_save_ = std::chrono::steady_clock::now();
}

void CheckpointFile::SetUnsaved(const std::string& part, Mark mark) {
  if (!dry_run_) marks_[part] = mark;
}

void CheckpointFile::Forget() {
  if (dry_run_) return;
  marks_.clear();
  if (const absl::Status removed = fs_.Remove(path()); !absl::IsNotFound(removed))
    WarnOnce(removed);
}

void CheckpointFile::Close(bool is_complete) {
  if (is_complete) {
    Forget();
  } else if (!marks_.empty()) {
    WarnOnce(Save());
  }
}

void CheckpointFile::WarnOnce(const absl::Status& saved) {
  if (saved.ok() || std::exchange(has_warned_, true)) return;
  PrintOverBar(Cat("Cannot save the checkpoint (--resume-dir): ", saved.message()));
}

}  // namespace millrace::cli
