#include "arrow/directory/arrow_directory.h"

#include <absl/strings/match.h>

#include "arrow/directory/file_index.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/text.h"
#include "io/files.h"
#include "storage/derived_hints.h"
#include "storage/lookup.h"
#include "storage/merge.h"

namespace millrace::arrow {
namespace {

// Empty unless the name is that of an Arrow file.
std::string_view StemOfArrowFile(std::string_view name) {
  for (const std::string_view suffix : {".arrow", ".arrows", ".feather", ".ipc"}) {
    if (absl::EndsWithIgnoreCase(ToAbsl(name), ToAbsl(suffix)))
      return name.substr(0, name.size() - suffix.size());
  }
  return {};
}

}  // namespace

class ArrowDirectory::File {
 public:
  absl::Status Open(const std::string& path, std::string_view stem) {
    MR_ASSIGN(mapping_, MappedFile::Open(path));
    MR_ASSIGN(std::unique_ptr<IpcMessages> messages, IpcMessages::InPlace(mapping_->bytes()));
    const MutexLock lock(mutex_);
    MR_ASSIGN(reader_, IpcReader::Open(std::move(messages), IpcBodies::kMayChange));
    MR_ASSIGN(layout_, TableLayout::Of(reader_.schema(), {.metric = std::string(stem)}));
    return absl::OkStatus();
  }

  bool MayMatch(std::span<const Matcher> selector) const {
    return layout_.has_metric_column || MayMatchMetric(selector, layout_.metric);
  }

  std::string_view only_metric() const {
    return layout_.has_metric_column ? std::string_view() : std::string_view(layout_.metric);
  }
  // Without the path, so that a file may move.
  std::string version() const {
    const auto [size, seconds, nanoseconds] = mapping_->version();
    return Cat(size, " ", seconds, " ", nanoseconds, " ", only_metric());
  }

  // `series` are null if the file has none in the range. A damaged file fails every read that
  // needs it, so that no answer is partial.
  absl::StatusOr<storage::MergeInput> Select(std::span<const Matcher> selector, TimeRange range) {
    MR_ASSIGN(const ArrowFileIndex* index, Index());
    if (!index->range().Overlaps(range)) return storage::MergeInput();
    return storage::MergeInput{index->Select(selector, range), index->range().Intersect(range)};
  }

 private:
  absl::StatusOr<const ArrowFileIndex*> Index() {
    const MutexLock lock(mutex_);
    if (!index_) index_ = ArrowFileIndex::Build(*mapping_, std::move(reader_), layout_);
    MR_TRY(mapping_->CheckUnchanged());
    if (index_->ok()) return index_->value().get();
    return absl::DataLossError(Cat(mapping_->path(), ": ", index_->status().message()));
  }

  std::unique_ptr<MappedFile> mapping_;
  TableLayout layout_;
  Mutex mutex_;
  IpcReader reader_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::StatusOr<std::unique_ptr<ArrowFileIndex>>> index_ ABSL_GUARDED_BY(mutex_);
};

class ArrowDirectory::Joined final : public storage::Queryable {
 public:
  Joined(const ArrowDirectory& directory, const storage::Queryable& stored)
      : directory_(directory), stored_(stored) {}

  std::shared_ptr<const storage::Queryable> Pin() const override {
    std::shared_ptr<const storage::Queryable> pinned = stored_.Pin();
    const auto joined = std::make_shared<Joined>(directory_, *pinned);
    joined->pinned_ = std::move(pinned);
    return joined;
  }

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Select(
      std::span<const Matcher> selector, TimeRange range,
      const storage::ReadContext& context) const override {
    return SelectFirst(selector, range, {}, context);
  }

  absl::StatusOr<std::unique_ptr<storage::SeriesSet>> SelectFirst(
      std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
      const storage::ReadContext& context) const override {
    std::vector<storage::MergeInput> inputs;
    for (const auto& file : directory_.files_) {
      if (!file->MayMatch(selector)) continue;
      MR_TRY(context.Check());
      MR_ASSIGN(storage::MergeInput input, file->Select(selector, range));
      if (input.series != nullptr && input.series->size() != 0) inputs.push_back(std::move(input));
    }
    MR_ASSIGN(std::unique_ptr<storage::SeriesSet> stored,
              stored_.SelectFirst(selector, range, limit, context));
    if (inputs.empty()) return stored;
    if (stored->size() != 0) inputs.push_back({storage::RestoreResets(std::move(stored)), range});
    return storage::Merge(std::move(inputs), storage::ResetHints::kDerived, context);
  }

  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const storage::ReadContext& context) const override {
    return stored_.ReadMetadata(context);
  }

  absl::StatusOr<std::vector<std::string>> LookUpLabels(
      const storage::LabelLookup& lookup, const storage::ReadContext& context) const override {
    MR_ASSIGN(std::vector<std::string> texts, stored_.LookUpLabels(lookup, context));
    MemoryReservation reservation(context.memory);
    for (const auto& file : directory_.files_) {
      if (!file->MayMatch(lookup.selector)) continue;
      MR_ASSIGN(const storage::MergeInput input,
                file->Select(lookup.selector, storage::WithMargin(lookup.range)));
      if (input.series == nullptr || !input.range.Overlaps(lookup.range)) continue;
      MR_ASSIGN(std::vector<std::string> more,
                storage::LookUpInList(*input.series, lookup, context));
      MR_TRY(storage::UniteTexts(texts, std::move(more), lookup.limit, reservation));
    }
    return texts;
  }

 private:
  const ArrowDirectory& directory_;
  const storage::Queryable& stored_;
  std::shared_ptr<const storage::Queryable> pinned_;  // Owns `stored_`, after Pin().
};

ArrowDirectory::ArrowDirectory() = default;
ArrowDirectory::~ArrowDirectory() = default;

absl::StatusOr<std::unique_ptr<ArrowDirectory>> ArrowDirectory::Open(const std::string& dir) {
  auto directory = std::make_unique<ArrowDirectory>();
  std::vector<std::string> skipped;
  MR_TRY(directory->AddFiles(dir, skipped));
  if (!skipped.empty()) {
    Log(LogLevel::kWarn,
        "files that do not end in .arrow, .arrows, .feather or .ipc are not served",
        {{"files", skipped.size()}, {"first", skipped.front()}});
  }
  return directory;
}

absl::Status ArrowDirectory::AddFiles(const std::string& dir, std::vector<std::string>& skipped) {
  MR_ASSIGN(const std::vector<io::DirEntry> entries, io::PosixFileSystem().List(dir));
  for (const io::DirEntry& entry : entries) {
    if (entry.name.starts_with('.')) continue;
    const std::string path = io::JoinPath(dir, entry.name);
    const std::string_view stem = StemOfArrowFile(entry.name);
    if (entry.is_dir) {
      MR_TRY(AddFiles(path, skipped));
    } else if (stem.empty()) {
      skipped.push_back(path);
    } else {
      MR_TRY(Annotate(files_.emplace_back(std::make_unique<File>())->Open(path, stem), path));
    }
  }
  return absl::OkStatus();
}

void ArrowDirectory::ForEachFile(
    absl::FunctionRef<void(std::string_view metric, std::string version)> visit) const {
  for (const auto& file : files_) visit(file->only_metric(), file->version());
}

std::unique_ptr<storage::Queryable> ArrowDirectory::Beside(const storage::Queryable& stored) const {
  return std::make_unique<Joined>(*this, stored);
}

}  // namespace millrace::arrow
