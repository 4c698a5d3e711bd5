#include "db/compaction/series_copier.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::db {

void SeriesCopier::List(Part& part) {
  if (!std::exchange(part.is_listed, true)) changed_.push_back(&part);
}

SeriesCopier::Part& SeriesCopier::PartFor(TimeRange span, size_t series) {
  Part& part = parts_[span.min];
  part.start = span.min;
  List(part);
  if (std::exchange(part.last_series, series) == series) return part;
  if (span.min < pass_.range.min) {
    part.estimate.AddSeries(iter_->labels());
  } else {
    const auto bytes = [&] { return part.encoded.records.size() + encoder_.label_bytes(); };
    const size_t before = bytes();
    encoder_.StartSeries(iter_->labels(), part.encoded);
    held_bytes_ += bytes() - before;
  }
  return part;
}

template <typename Encode>
absl::Status SeriesCopier::EncodeInto(Part& part, Encode encode) {
  const size_t before = part.encoded.records.size();
  if (const absl::Status encoded = encode(part.encoded); !encoded.ok())
    return Annotate(encoded, Cat("series ", FormatLabels(iter_->labels())));
  held_bytes_ += part.encoded.records.size() - before;
  return absl::OkStatus();
}

absl::Status SeriesCopier::EndSamples() {
  if (open_ == nullptr) return absl::OkStatus();
  List(*open_);
  return EncodeInto(*std::exchange(open_, nullptr), [this](block::EncodedSeries& out) {
    encoder_.EndSamples(out);
    return absl::OkStatus();
  });
}

void SeriesCopier::Leave(Timestamp time, SeriesProgress& progress) const {
  if (time < pass_.first_start) progress.left_from = std::min(progress.left_from, time);
}

absl::Status SeriesCopier::CopySamples(SeriesProgress& progress,
                                       absl::FunctionRef<absl::Status()> between_batches) {
  while (true) {
    MR_TRY(between_batches());
    MR_ASSIGN(storage::SampleBatchView rest, iter_->Next());
    if (rest.empty()) return absl::OkStatus();
    work_ += rest.size();
    const auto stored = stored_ == nullptr ? storage::StoredFloats() : stored_->LastStoredFloats();
    if (!pass_.is_first()) rest = rest.Within({pass_.range.min, kMaxTime});
    while (!rest.empty()) {
      const Timestamp time = rest.times.front();
      if (!pass_.range.Contains(time)) Leave(time, progress);
      if (time > pass_.range.max) return absl::OkStatus();
      const TimeRange span = layout_.SpanOf(time);
      const storage::SampleBatchView inside = rest.Within(span);
      Part& part = PartFor(span, progress.series);
      if (time < pass_.range.min) {
        part.estimate.AddSamples(inside);
      } else {
        if (open_ != &part) MR_TRY(EndSamples());
        open_ = &part;
        MR_TRY(EncodeInto(part, [&](block::EncodedSeries& out) {
          return encoder_.AddSamples(inside, out, stored);
        }));
      }
      rest = rest.Slice(inside.size(), rest.size() - inside.size());
    }
  }
}

absl::Status SeriesCopier::CopyExemplars(SeriesProgress& progress) {
  MR_TRY(iter_->ReadExemplars(exemplars_));
  auto first = exemplars_.begin();
  if (!pass_.is_first())
    first = std::ranges::lower_bound(exemplars_, pass_.range.min, {}, &Exemplar::time);
  while (first != exemplars_.end()) {
    const Timestamp time = first->time;
    if (!pass_.range.Contains(time)) Leave(time, progress);
    if (time > pass_.range.max) break;
    const TimeRange span = layout_.SpanOf(time);
    const auto end =
        std::ranges::upper_bound(first, exemplars_.end(), span.max, {}, &Exemplar::time);
    Part& part = PartFor(span, progress.series);
    if (time < pass_.range.min) {
      part.estimate.AddExemplars();
    } else {
      MR_TRY(EncodeInto(part, [&](block::EncodedSeries& out) {
        return encoder_.AddExemplars({first, end}, out);
      }));
    }
    first = end;
  }
  return absl::OkStatus();
}

absl::Status SeriesCopier::Copy(SeriesProgress& progress,
                                absl::FunctionRef<absl::Status()> between_batches) {
  progress.left_from = SeriesProgress::kNothingLeft;
  MR_TRY(iter_->Seek(progress.series));
  MR_TRY(CopySamples(progress, between_batches));
  MR_TRY(EndSamples());
  work_ += kWorkOfASeries;
  return CopyExemplars(progress);
}

absl::Status SeriesCopier::TakeParts(absl::FunctionRef<absl::Status(Part&)> take) {
  for (Part* const part : changed_) {
    MR_TRY(take(*part));
    part->estimate = {};
    part->is_listed = false;
    // Or each of many spans would keep the most that it has held.
    if (parts_.size() > 1) part->encoded.records = {};
  }
  changed_.clear();
  encoder_.TrimLabels();
  held_bytes_ = 0;
  return absl::OkStatus();
}

}  // namespace millrace::db
