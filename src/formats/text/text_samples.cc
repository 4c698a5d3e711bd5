#include "formats/text/text_samples.h"

#include "base/text.h"
#include "formats/text/number_text.h"

namespace millrace::formats {

absl::StatusOr<storage::SampleBatchView> TextSampleIterator::Next() {
  while (true) {
    MR_TRY(job_.context.Check());
    MR_ASSIGN(storage::SampleBatchView batch, iter_->Next());
    if (batch.empty()) return batch;
    if (job_.lossy) batch.start_times = {};
    size_t fitting = 0;
    while (fitting < batch.size() && UnsupportedPart(batch, fitting).empty()) ++fitting;
    if (fitting == batch.size()) return batch;
    if (!job_.lossy) return UnsupportedError(batch, fitting);
    if (const storage::SampleBatchView kept = KeepWhatFits(batch); !kept.empty()) return kept;
  }
}

std::string_view TextSampleIterator::UnsupportedPart(const storage::SampleBatchView& batch,
                                                     size_t i) const {
  if (batch.values.empty()) return "a native histogram";
  if (!HasSpelling(batch.values[i]))
    return batch.values[i] == kStaleMarker ? "a stale marker" : "a NaN with a payload";
  if (!times_.Contains(batch.times[i])) return "a year that does not have four digits";
  if (!batch.start_times.empty() && batch.start_times[i] != kNoStartTime)
    return "a start timestamp";
  return {};
}

absl::Status TextSampleIterator::UnsupportedError(const storage::SampleBatchView& batch,
                                                  size_t i) const {
  return absl::InvalidArgumentError(
      Cat(format_, " cannot hold ", UnsupportedPart(batch, i), ", which series ",
          FormatLabels(labels()), " has at ", FormatTime(batch.times[i]),
          "; use the format arrow, or set lossy to leave out what does not fit"));
}

storage::SampleBatchView TextSampleIterator::KeepWhatFits(const storage::SampleBatchView& batch) {
  kept_times_.clear();
  kept_values_.clear();
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!UnsupportedPart(batch, i).empty()) continue;
    kept_times_.push_back(batch.times[i]);
    kept_values_.push_back(batch.values[i]);
  }
  return {.times = {kept_times_.data(), kept_times_.size()},
          .values = {kept_values_.data(), kept_values_.size()}};
}

absl::Status TextOutput::AddSamples(TextSampleIterator& iter, std::string_view start,
                                    PutPoint put_point) {
  constexpr size_t kPieceBytes = 256 << 10;
  while (true) {
    MR_ASSIGN(const storage::SampleBatchView batch, iter.Next());
    if (batch.empty()) return absl::OkStatus();
    for (size_t i = 0; i < batch.size(); ++i) {
      buffer_.append(start);
      buffer_.SetEnd(put_point(batch.times[i], batch.values[i], buffer_.Room(kMaxPointChars)));
      if (buffer_.size() >= kPieceBytes) MR_TRY(Flush());
    }
  }
}

absl::Status TextOutput::Flush() {
  if (!buffer_.empty()) MR_TRY(out_.Write(buffer_.view()));
  buffer_.clear();
  return absl::OkStatus();
}

}  // namespace millrace::formats
