#include "arrow/directory/file_watch.h"

#include "base/text.h"

namespace millrace::arrow {
namespace {

class WatchedIterator final : public storage::SeriesIterator {
 public:
  WatchedIterator(std::unique_ptr<storage::SeriesIterator> iter, const FileWatch& watch)
      : iter_(std::move(iter)), watch_(watch) {}

  absl::Status Seek(size_t index) override { return iter_->Seek(index); }
  LabelsView labels() const override { return iter_->labels(); }
  absl::StatusOr<storage::SampleBatchView> Next() override {
    absl::StatusOr<storage::SampleBatchView> batch = iter_->Next();
    MR_TRY(watch_.Check());
    return batch;
  }
  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return iter_->ReadExemplars(out);
  }

 private:
  const std::unique_ptr<storage::SeriesIterator> iter_;
  const FileWatch& watch_;
};

class WatchedList final : public storage::SeriesSet {
 public:
  WatchedList(std::unique_ptr<storage::SeriesSet> list, const FileWatch& watch)
      : list_(std::move(list)), watch_(watch) {}

  size_t size() const override { return list_->size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<WatchedIterator>(list_->NewIterator(), watch_);
  }
  bool MayHaveLabel(std::string_view name) const override { return list_->MayHaveLabel(name); }

 private:
  const std::unique_ptr<storage::SeriesSet> list_;
  const FileWatch& watch_;
};

}  // namespace

absl::Status FileWatch::Check() const {
  if (mapping->IsUnchanged()) return absl::OkStatus();
  return absl::DataLossError(
      Cat(path, " has been rewritten, or cannot be read; restart the server to read it"));
}

std::unique_ptr<storage::SeriesSet> FileWatch::Watch(
    std::unique_ptr<storage::SeriesSet> list) const {
  return std::make_unique<WatchedList>(std::move(list), *this);
}

}  // namespace millrace::arrow
