// What each part of a head puts into its image, and reads back in the same order. A member that is
// not here starts empty in a restored head.

#include <numeric>
#include <optional>

#include "base/array_image.h"
#include "head/head.h"

namespace millrace::head {

void Timelines::Capture(ImageCapture& image) const {
  image.Copy(ticks_);
  image.Copy(clocks_);
  image.CopyValue(free_clock_);
}

void Timelines::Restore(ImageReader& image) {
  image.Read(ticks_);
  image.Read(clocks_);
  image.ReadValue(free_clock_);
}

void TokenWriter::Restore(ImageReader& image) { image.Read(arena_); }

void ExemplarLog::Capture(ImageCapture& image) const {
  image.CopyPrefixLater(records_);
  image.Copy(newest_);
  image.CopyValue(largest_series_bytes_.load());
}

void ExemplarLog::Restore(ImageReader& image) {
  image.Read(records_);
  image.Read(newest_);
  image.ReadValue(largest_series_bytes_);
}

// The arena is copied as it is later on. What it has gained by then lies past the streams' tails,
// where nothing is read before it is written again.
void SampleStore::Capture(ImageCapture& image) const {
  static_assert(ImageCapture::kPieceBytes % sizeof(SeriesState) == 0);
  const auto snapshot = std::make_shared<std::optional<Snapshot>>(std::in_place, *this);
  const MutexLock lock(mutex_);
  const size_t bytes = arrays_.states.bytes();
  image.CopyLater(bytes, [snapshot, bytes](size_t offset, std::span<char> out) {
    Buffer<SeriesId> series;
    series.resize(out.size() / sizeof(SeriesState));
    std::iota(series.begin(), series.end(), offset / sizeof(SeriesState));
    snapshot->value().CopyStates(series, reinterpret_cast<SeriesState*>(out.data()));
    // While it lasts, the writer copies each state that it changes.
    if (offset + out.size() == bytes) snapshot->reset();
  });
  image.CopyLater(arrays_.streams.bytes(), [this](size_t offset, std::span<char> out) {
    const MutexLock copying(mutex_);
    std::memcpy(out.data(), arrays_.streams.arena() + offset, out.size());
  });
  arrays_.timelines.Capture(image);
  exemplars_.Capture(image);
  image.Copy(arrays_.not_plain);
  image.Copy(arrays_.start_times);
  image.CopyValue(sample_range_);
  image.CopyValue(exemplar_range_);
  image.CopyValue(samples_.load());
}

void SampleStore::Restore(ImageReader& image) {
  const MutexLock lock(mutex_);
  image.Read(arrays_.states);
  arrays_.streams.Restore(image);
  arrays_.timelines.Restore(image);
  exemplars_.Restore(image);
  image.Read(arrays_.not_plain);
  image.Read(arrays_.start_times);
  image.ReadValue(sample_range_);
  image.ReadValue(exemplar_range_);
  image.ReadValue(samples_);
  arrays_.all_plain = arrays_.not_plain.size() == 0;
  if (!arrays_.all_plain) {
    for (SeriesState& series : std::span(arrays_.states.data(), arrays_.states.size()))
      HistogramWriter::ForgetSlot(series);
  }
  PublishRanges();
}

void Head::Capture(ImageCapture& image) const {
  store_.Capture(image);
  {
    const ReaderLock lock(index_lock_);
    index_.Capture(image, index_lock_);
  }
  ByteBuffer metadata;
  const MutexLock lock(metadata_mutex_);
  for (const std::string& entry : metadata_) PutString(metadata, entry);
  image.Copy(metadata);
}

void Head::Restore(ImageReader& image) {
  store_.Restore(image);
  index_.Restore(image);
  std::string metadata(image.StartSection(), '\0');
  image.ReadSection(metadata);
  std::vector<std::string_view> entries;
  for (ByteReader in(metadata); !in.empty();) entries.push_back(in.String());
  AddMetadata(entries);
}

}  // namespace millrace::head
