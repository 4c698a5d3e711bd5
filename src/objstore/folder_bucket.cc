#include "objstore/folder_bucket.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <set>

#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::objstore {
namespace {

// A file that is being written is named with this, a random tag and its own name. No key has such
// a name.
constexpr std::string_view kUploadPrefix = ".upload-";
constexpr size_t kUploadTagBytes = 8;

// The part of `path` up to and with its last slash.
std::string_view FolderOf(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

class FolderBucket final : public Bucket {
 public:
  FolderBucket(io::FileSystem& fs, const std::string& directory, const std::string& prefix)
      : Bucket(prefix.empty() ? directory : io::JoinPath(directory, prefix)),
        fs_(fs),
        directory_(directory),
        prefix_(prefix) {}

 private:
  using Visit = absl::FunctionRef<absl::Status(const std::string& key, const io::DirEntry&)>;

  std::string PathOf(std::string_view key) const { return io::JoinPath(name(), key); }

  absl::Status CheckParent() const {
    const std::string parent = std::filesystem::path(directory_).parent_path();
    if (parent.empty() || !absl::IsNotFound(fs_.List(parent).status())) return absl::OkStatus();
    return absl::FailedPreconditionError(Cat("the folder ", parent, " does not exist"));
  }

  // Makes each level durable, since a killed process may have made one without a sync.
  absl::Status MakeFoldersOf(std::string_view key) {
    MR_TRY(CheckParent());
    MR_TRY(io::MakeDirs(fs_, directory_));
    const std::string path = io::JoinPath(prefix_, key);
    for (size_t end = path.find('/'); end != path.npos; end = path.find('/', end + 1))
      MR_TRY(io::MakeDirs(fs_, io::JoinPath(directory_, path.substr(0, end))));
    return absl::OkStatus();
  }

  // Each is made only once. If it vanishes, its disk was unmounted, and an object that was put in
  // its place would be hidden by the next mount.
  absl::Status EnsureFolder(const std::string& folder, std::string_view key) {
    {
      const MutexLock lock(mutex_);
      if (made_.contains(folder)) return absl::OkStatus();
    }
    MR_TRY(MakeFoldersOf(key));
    const MutexLock lock(mutex_);
    made_.insert(folder);
    return absl::OkStatus();
  }

  absl::Status Copy(const io::ReadableFile& from, const std::string& to,
                    const CallContext& context) {
    constexpr uint64_t kStepBytes = 1 << 20;
    MR_ASSIGN(const auto file, fs_.Create(to));
    std::string step;
    for (uint64_t at = 0; at < from.size(); at += step.size()) {
      MR_TRY(context.Check());
      step.resize(std::min(kStepBytes, from.size() - at));
      MR_TRY(from.Read(at, step));
      MR_TRY(file->Write(at, step));
    }
    return file->Sync();
  }

  absl::Status DoPut(std::string_view key, const io::ReadableFile& file,
                     const CallContext& context) override {
    const std::string folder = PathOf(FolderOf(key));
    MR_TRY(EnsureFolder(folder, key));
    const std::string upload =
        Cat(folder, kUploadPrefix, absl::Hex(std::random_device()(), absl::kZeroPad8),
            key.substr(FolderOf(key).size()));
    absl::Status status = Copy(file, upload, context);
    if (status.ok()) status = fs_.Rename(upload, PathOf(key));
    if (status.ok()) return fs_.SyncDir(folder);
    fs_.Remove(upload).IgnoreError();
    if (!absl::IsNotFound(status) || !absl::IsNotFound(fs_.List(folder).status())) return status;
    return absl::UnavailableError(
        Cat("the folder ", folder, " has vanished; is its disk mounted?"));
  }

  absl::StatusOr<std::string> DoGet(std::string_view key, ByteRange range,
                                    const CallContext&) override {
    const auto file = fs_.OpenForReading(PathOf(key));
    if (absl::IsNotFound(file.status())) MR_TRY(CheckParent());
    MR_TRY(file.status());
    const uint64_t size = (*file)->size();
    if (range.offset > size || range.size > size - range.offset) return EndsBefore(range);
    std::string bytes(range.size > 0 ? range.size : size, '\0');
    MR_TRY((*file)->Read(range.offset, bytes));
    return bytes;
  }

  // Visits the files of each folder that can hold a key with `prefix`.
  absl::Status Walk(std::string_view folder, std::string_view prefix, const CallContext& context,
                    Visit visit) {
    MR_TRY(context.Check());
    MR_ASSIGN(const std::vector<io::DirEntry> entries, io::ListIfPresent(fs_, PathOf(folder)));
    for (const io::DirEntry& entry : entries) {
      const std::string key = Cat(folder, entry.name);
      if (!entry.is_dir) {
        MR_TRY(visit(key, entry));
      } else if (key.starts_with(prefix) && entry.name[0] != '.' && key != "lost+found") {
        MR_TRY(Walk(key + "/", prefix, context, visit));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<ObjectInfo>> DoList(std::string_view prefix,
                                                 const CallContext& context) override {
    MR_TRY(CheckParent());
    std::vector<ObjectInfo> objects;
    MR_TRY(Walk(FolderOf(prefix), prefix, context,
                [&](const std::string& key, const io::DirEntry& file) {
                  if (key.starts_with(prefix)) objects.push_back({key, file.size});
                  return absl::OkStatus();
                }));
    return objects;
  }

  absl::Status DoDelete(std::string_view key, const CallContext&) override {
    MR_TRY(io::RemoveIfPresent(fs_, PathOf(key)));
    const absl::Status synced = fs_.SyncDir(PathOf(FolderOf(key)));
    return absl::IsNotFound(synced) ? CheckParent() : synced;
  }

  absl::Status DoAbortUploads(std::string_view prefix, const CallContext& context) override {
    return Walk(FolderOf(prefix), prefix, context,
                [&](const std::string& key, const io::DirEntry& file) {
                  const size_t start = kUploadPrefix.size() + kUploadTagBytes;
                  if (!file.name.starts_with(kUploadPrefix) || file.name.size() < start)
                    return absl::OkStatus();
                  const std::string target = Cat(FolderOf(key), file.name.substr(start));
                  if (!target.starts_with(prefix)) return absl::OkStatus();
                  return io::RemoveIfPresent(fs_, PathOf(key));
                });
  }

  io::FileSystem& fs_;
  const std::string directory_;
  const std::string prefix_;
  Mutex mutex_;
  std::set<std::string> made_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Bucket> OpenFolderBucket(io::FileSystem& fs, const std::string& directory,
                                         const std::string& prefix) {
  const size_t size = std::max<size_t>(directory.find_last_not_of('/') + 1, 1);
  return std::make_unique<FolderBucket>(fs, directory.substr(0, size), prefix);
}

}  // namespace millrace::objstore
