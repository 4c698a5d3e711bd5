// The index's part of a head's image.

#include "base/array_image.h"
#include "index/series_index.h"

namespace millrace::index {

// A list of postings only grows at its tail, which the copy of its Label fixes.
void LabelPool::Capture(ImageCapture& image, RwLock& writers) const {
  image.CopyPrefixLater(text_);
  image.Copy(names_);
  image.Copy(labels_);
  image.CopyLater(postings_.bytes(), [this, &writers](size_t offset, std::span<char> out) {
    const ReaderLock lock(writers);
    std::memcpy(out.data(), &postings_[offset], out.size());
  });
}

void LabelPool::Restore(ImageReader& image) {
  image.Read(text_);
  image.Read(names_);
  image.Read(labels_);
  image.Read(postings_);
  if (image.ok()) RebuildTables();
}

void SeriesIndex::Capture(ImageCapture& image, RwLock& writers) const {
  labels_.Capture(image, writers);
  image.CopyPrefixLater(lists_);
  image.CopyPrefixLater(list_ends_);
  image.Copy(list_wraps_);
}

void SeriesIndex::Restore(ImageReader& image) {
  labels_.Restore(image);
  image.Read(lists_);
  image.Read(list_ends_);
  image.ReadValue(list_wraps_);
  size_ = list_ends_.size() - 1;
}

}  // namespace millrace::index
