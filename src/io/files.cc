#include "io/files.h"

#include "base/bytes.h"
#include "base/text.h"

namespace millrace::io {
namespace {

absl::Status IgnoreMissing(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::Status WriteNewFile(FileSystem& fs, std::string_view path, std::string_view contents) {
  MR_ASSIGN(const auto file, fs.Create(path));
  MR_TRY(file->Write(0, contents));
  return file->Sync();
}

std::string_view ParentOf(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return path.substr(0, std::max<size_t>(slash, 1));
}

}  // namespace

std::string JoinPath(std::string_view dir, std::string_view name) {
  return Cat(dir, dir.empty() || dir.ends_with('/') ? "" : "/", name);
}

absl::StatusOr<std::string> ReadFile(FileSystem& fs, std::string_view path) {
  MR_ASSIGN(const auto file, fs.OpenForReading(path));
  std::string contents(file->size(), '\0');
  MR_TRY(file->Read(0, contents));
  return contents;
}

absl::Status RemoveIfPresent(FileSystem& fs, std::string_view path) {
  return IgnoreMissing(fs.Remove(path));
}

absl::StatusOr<std::vector<DirEntry>> ListIfPresent(FileSystem& fs, std::string_view dir) {
  absl::StatusOr<std::vector<DirEntry>> entries = fs.List(dir);
  return absl::IsNotFound(entries.status()) ? std::vector<DirEntry>() : entries;
}

absl::Status ReplaceFile(FileSystem& fs, std::string_view dir, std::string_view name,
                         std::string_view contents) {
  const std::string path = JoinPath(dir, name);
  const std::string temporary = path + ".tmp";
  MR_TRY(RemoveIfPresent(fs, temporary));
  if (absl::Status written = WriteNewFile(fs, temporary, contents); !written.ok()) {
    fs.Remove(temporary).IgnoreError();
    return written;
  }
  MR_TRY(fs.Rename(temporary, path));
  return fs.SyncDir(dir);
}

absl::Status MakeDirs(FileSystem& fs, std::string_view dir) {
  const std::string_view parent = ParentOf(dir);
  absl::Status made = fs.MakeDir(dir);
  if (absl::IsNotFound(made) && parent != dir) {
    MR_TRY(MakeDirs(fs, parent));
    made = fs.MakeDir(dir);
  }
  MR_TRY(made);
  // Sync even if it existed: a killed process may have created it without syncing.
  return fs.SyncDir(parent);
}

absl::Status RemoveTree(FileSystem& fs, std::string_view dir) {
  const auto entries = fs.List(dir);
  if (!entries.ok()) return IgnoreMissing(entries.status());
  for (const DirEntry& entry : *entries) {
    const std::string path = JoinPath(dir, entry.name);
    MR_TRY(entry.is_dir ? RemoveTree(fs, path) : RemoveIfPresent(fs, path));
  }
  return fs.Remove(dir);
}

void FileFormat::PutHeader(ByteBuffer& out) const {
  MR_CHECK(magic.size() + sizeof(version) == kHeaderBytes);
  out.append(magic);
  PutFixed(out, version);
}

absl::Status FileFormat::CheckHeader(std::string_view start, std::string_view path) const {
  if (start.size() < kHeaderBytes || !start.starts_with(magic)) {
    return absl::DataLossError(Cat(path, " does not start with the magic number ", Quote(magic)));
  }
  const auto found = Load<uint32_t>(start.data() + magic.size());
  if (found == 0) return absl::DataLossError(Cat(path, " has the impossible format version 0"));
  if (found > version) {
    return absl::FailedPreconditionError(Cat(path, " has format version ", found,
                                             ", and this Millrace reads up to version ", version));
  }
  return absl::OkStatus();
}

}  // namespace millrace::io
