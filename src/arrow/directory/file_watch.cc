#include "arrow/directory/file_watch.h"

#include "base/text.h"

namespace millrace {
namespace {

class WatchedCursor final : public SeriesCursor {
 public:
  WatchedCursor(std::unique_ptr<SeriesCursor> cursor, const FileWatch& watch)
      : cursor_(std::move(cursor)), watch_(watch) {}

  absl::Status Seek(size_t index) override { return cursor_->Seek(index); }
  LabelsView labels() const override { return cursor_->labels(); }
  absl::StatusOr<SampleBatchView> Next() override {
    absl::StatusOr<SampleBatchView> batch = cursor_->Next();
    MR_TRY(watch_.Check());
    return batch;
  }
  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return cursor_->ReadExemplars(out);
  }

 private:
  const std::unique_ptr<SeriesCursor> cursor_;
  const FileWatch& watch_;
};

class WatchedList final : public SeriesList {
 public:
  WatchedList(std::unique_ptr<SeriesList> list, const FileWatch& watch)
      : list_(std::move(list)), watch_(watch) {}

  size_t size() const override { return list_->size(); }
  std::unique_ptr<SeriesCursor> NewCursor() const override {
    return std::make_unique<WatchedCursor>(list_->NewCursor(), watch_);
  }
  bool MayHaveLabel(std::string_view name) const override { return list_->MayHaveLabel(name); }

 private:
  const std::unique_ptr<SeriesList> list_;
  const FileWatch& watch_;
};

}  // namespace

absl::Status FileWatch::Check() const {
  if (mapping->IsUnchanged()) return absl::OkStatus();
  return absl::DataLossError(
      Cat(path, " has been rewritten, or cannot be read; restart the server to read it"));
}

std::unique_ptr<SeriesList> FileWatch::Watch(std::unique_ptr<SeriesList> list) const {
  return std::make_unique<WatchedList>(std::move(list), *this);
}

}  // namespace millrace
