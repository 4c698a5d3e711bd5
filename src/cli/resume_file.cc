#include "cli/resume_file.h"

#include "base/crc32c.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace {
namespace {

// The header, a checksum of the rest, the job, and then a ULID and a mark for each block.
constexpr FileFormat kResumeFormat = {"MRrs", 1};

}  // namespace

ResumeFile::ResumeFile(FileSystem& fs, std::string dir, std::string job)
    : fs_(fs),
      dir_(std::move(dir)),
      job_(std::move(job)),
      name_(Cat("import-", absl::Hex(Crc32c(job_), absl::kZeroPad8))) {
  // Without marks the import starts over, which is always safe.
  const absl::StatusOr<std::string> bytes = ReadFile(fs_, path());
  if (!bytes.ok() || !kResumeFormat.CheckHeader(*bytes, name_).ok()) return;
  ByteReader in(*bytes);
  in.Bytes(FileFormat::kHeaderBytes);
  const auto checksum = in.Fixed<uint32_t>();
  if (checksum != Crc32c(in.rest()) || in.String() != job_) return;
  while (!in.empty()) {
    const std::string ulid(in.String());
    marks_[ulid] = {{in.Varint(), in.Varint()}, in.Varint() != 0};
  }
}

std::string ResumeFile::path() const { return JoinPath(dir_, name_); }

ResumeFile::Mark ResumeFile::Get(const std::string& ulid) const {
  const auto found = marks_.find(ulid);
  return found == marks_.end() ? Mark{} : found->second;
}

absl::Status ResumeFile::Save() const {
  ByteBuffer body;
  PutString(body, job_);
  for (const auto& [ulid, mark] : marks_) {
    PutString(body, ulid);
    PutVarint(body, mark.next.series_offset);
    PutVarint(body, mark.next.chunk);
    PutVarint(body, mark.is_done ? 1 : 0);
  }
  ByteBuffer file;
  kResumeFormat.PutHeader(file);
  PutFixed(file, Crc32c(body.view()));
  file.append(body.view());
  MR_TRY(MakeDirs(fs_, dir_));
  return ReplaceFile(fs_, dir_, name_, file.view());
}

absl::Status ResumeFile::Remove() const {
  const absl::Status removed = fs_.Remove(path());
  return absl::IsNotFound(removed) ? absl::OkStatus() : removed;
}

}  // namespace millrace
