#include "arrow/folder_source.h"

#include <mutex>

#include "arrow/file_index.h"
#include "arrow/mapped_file.h"
#include "base/text.h"
#include "io/files.h"
#include "storage/lookup.h"
#include "storage/merge.h"

namespace millrace {
namespace {

// Empty unless the name is that of an Arrow file.
std::string_view StemOfArrowFile(std::string_view name) {
  if (name.starts_with('.')) return {};
  for (const std::string_view suffix : {".arrow", ".arrows", ".feather", ".ipc"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return {};
}

}  // namespace

class ArrowFolder::File {
 public:
  absl::Status Open(const std::string& path, std::string_view stem) {
    path_ = path;
    MR_ASSIGN(mapping_, MappedFile::Open(path));
    MR_ASSIGN(std::unique_ptr<IpcMessages> messages, IpcMessages::InPlace(mapping_->bytes()));
    MR_ASSIGN(reader_, IpcReader::Open(std::move(messages)));
    MR_ASSIGN(layout_, TableLayout::Of(reader_.schema(), {.metric = std::string(stem)}));
    return absl::OkStatus();
  }

  bool MayMatch(std::span<const Matcher> selector) const {
    return layout_.has_metric_column || MayMatchMetric(selector, layout_.metric);
  }

  // A damaged file fails every read that needs it, so that no answer is partial.
  absl::StatusOr<const ArrowFileIndex*> Index() {
    if (mapping_->WasRewritten(path_)) {
      return absl::DataLossError(Cat(path_, " has been rewritten; restart the server to read it"));
    }
    const std::lock_guard lock(mutex_);
    if (!index_) index_ = ArrowFileIndex::Build(std::move(reader_), layout_);
    if (index_->ok()) return index_->value().get();
    return absl::DataLossError(Cat(path_, ": ", index_->status().message()));
  }

 private:
  std::string path_;
  std::unique_ptr<MappedFile> mapping_;
  TableLayout layout_;
  std::mutex mutex_;
  IpcReader reader_;
  std::optional<absl::StatusOr<std::unique_ptr<ArrowFileIndex>>> index_;
};

class ArrowFolder::Joined final : public Source {
 public:
  Joined(const ArrowFolder& folder, const Source& stored) : folder_(folder), stored_(stored) {}

  absl::StatusOr<std::unique_ptr<SeriesList>> Select(std::span<const Matcher> selector,
                                                     TimeRange range,
                                                     const ReadContext& context) const override {
    std::vector<MergeInput> inputs;
    for (const auto& file : folder_.files_) {
      if (!file->MayMatch(selector)) continue;
      MR_TRY(context.Check());
      MR_ASSIGN(const ArrowFileIndex* index, file->Index());
      if (!index->range().Overlaps(range)) continue;
      std::unique_ptr<SeriesList> series = index->Select(selector, range);
      if (series->size() != 0)
        inputs.push_back({std::move(series), index->range().Intersect(range)});
    }
    MR_ASSIGN(std::unique_ptr<SeriesList> stored, stored_.Select(selector, range, context));
    if (inputs.empty()) return stored;
    if (stored->size() != 0) inputs.push_back({std::move(stored), range});
    return Merge(std::move(inputs), ResetHints::kDerived, context);
  }

  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata() const override {
    return stored_.ReadMetadata();
  }

  absl::StatusOr<std::vector<std::string>> LookUpLabels(const LabelLookup& lookup,
                                                        const ReadContext& context) const override {
    MR_ASSIGN(std::vector<std::string> texts, stored_.LookUpLabels(lookup, context));
    for (const auto& file : folder_.files_) {
      if (!file->MayMatch(lookup.selector)) continue;
      MR_ASSIGN(const ArrowFileIndex* index, file->Index());
      if (!index->range().Overlaps(lookup.range)) continue;
      const auto series = index->Select(lookup.selector, WithMargin(lookup.range));
      MR_ASSIGN(std::vector<std::string> more, LookUpInList(*series, lookup, context));
      UniteTexts(texts, std::move(more), lookup.limit);
    }
    return texts;
  }

 private:
  const ArrowFolder& folder_;
  const Source& stored_;
};

ArrowFolder::ArrowFolder() = default;
ArrowFolder::~ArrowFolder() = default;

absl::StatusOr<std::unique_ptr<ArrowFolder>> ArrowFolder::Open(const std::string& dir) {
  MR_ASSIGN(const std::vector<DirEntry> entries, PosixFileSystem().List(dir));
  auto folder = std::make_unique<ArrowFolder>();
  for (const DirEntry& entry : entries) {
    const std::string_view stem = StemOfArrowFile(entry.name);
    if (entry.is_dir || stem.empty()) continue;
    const std::string path = JoinPath(dir, entry.name);
    MR_TRY(Annotate(folder->files_.emplace_back(std::make_unique<File>())->Open(path, stem), path));
  }
  return folder;
}

std::unique_ptr<Source> ArrowFolder::Beside(const Source& stored) const {
  return std::make_unique<Joined>(*this, stored);
}

}  // namespace millrace
