#include "arrow/directory/file_watch.h"

#include "base/text.h"

namespace millrace {
namespace {

class WatchedIterator final : public SeriesIterator {
 public:
  WatchedIterator(std::unique_ptr<SeriesIterator> iter, const FileWatch& watch)
      : iter_(std::move(iter)), watch_(watch) {}

  absl::Status Seek(size_t index) override { return iter_->Seek(index); }
  LabelsView labels() const override { return iter_->labels(); }
  absl::StatusOr<SampleBatchView> Next() override {
    absl::StatusOr<SampleBatchView> batch = iter_->Next();
    MR_TRY(watch_.Check());
    return batch;
  }
  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return iter_->ReadExemplars(out);
  }

 private:
  const std::unique_ptr<SeriesIterator> iter_;
  const FileWatch& watch_;
};

class WatchedList final : public SeriesSet {
 public:
  WatchedList(std::unique_ptr<SeriesSet> list, const FileWatch& watch)
      : list_(std::move(list)), watch_(watch) {}

  size_t size() const override { return list_->size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<WatchedIterator>(list_->NewIterator(), watch_);
  }
  bool MayHaveLabel(std::string_view name) const override { return list_->MayHaveLabel(name); }

 private:
  const std::unique_ptr<SeriesSet> list_;
  const FileWatch& watch_;
};

}  // namespace

absl::Status FileWatch::Check() const {
  if (mapping->IsUnchanged()) return absl::OkStatus();
  return absl::DataLossError(
      Cat(path, " has been rewritten, or cannot be read; restart the server to read it"));
}

std::unique_ptr<SeriesSet> FileWatch::Watch(std::unique_ptr<SeriesSet> list) const {
  return std::make_unique<WatchedList>(std::move(list), *this);
}

}  // namespace millrace
