#include "db/write/replay.h"

#include <algorithm>

#include "base/reserved_array.h"
#include "base/text.h"
#include "db/catalog/manifest.h"
#include "db/catalog/store_follower.h"
#include "io/files.h"
#include "wal/format.h"

namespace millrace::db {
namespace {

absl::Status DoesNotFollow() {
  return absl::DataLossError("a WAL record does not follow from the ones before it");
}

// A visitor returns Cancelled to stop early.
absl::Status VisitRecords(const ReplaySource& source, wal::WalPosition from, wal::WalPosition to,
                          wal::WalVisitor visit) {
  const absl::Status read =
      wal::ReplayWal(source.fs, io::JoinPath(source.data_dir, kWalDir), from, to,
                     [&](std::string_view record, wal::WalPosition end) {
                       return WithWalPosition(visit(record, end), source.data_dir, end);
                     });
  return absl::IsCancelled(read) ? absl::OkStatus() : WithRepairHelp(read, source.data_dir);
}

class Replayer {
 public:
  Replayer(const ReplaySource& source, HeadImages& images, StoreFollower* follower,
           uint64_t max_bytes)
      : source_(source), images_(images), follower_(follower), max_bytes_(max_bytes) {}

  absl::StatusOr<std::vector<LoggedHead>> Run() {
    for (resume_at_ = source_.from; resume_at_;) {
      const wal::WalPosition from = *resume_at_;
      resume_at_.reset();
      MR_TRY(VisitRecords(source_, from, source_.to,
                          [this](auto record, auto end) { return Visit(record, end); }));
    }
    DropHeadsUnlessTheyFit();
    return std::move(heads_);
  }

 private:
  absl::Status Visit(std::string_view bytes, wal::WalPosition end) {
    if (heads_.empty() || end > heads_.back().end) {
      MR_TRY(record_.DecodeStored(bytes));
      if (record_.generation < source_.first_generation) return absl::OkStatus();
      if (heads_.empty() || record_.generation > heads_.back().generation) MR_TRY(StartHead());
      if (resume_at_) return absl::CancelledError();
    }
    LoggedHead& logged = heads_.back();
    if (end > logged.end) {
      MR_TRY(Apply(logged));
      logged.series = record_.series_end;
      ++logged.records;
      logged.bytes += bytes.size();
      logged.end = end;
    }
    if (follower_ != nullptr) follower_->Replayed(logged.generation, bytes);
    return absl::OkStatus();
  }

  // The records that an image holds are still read if the follower needs them.
  absl::Status StartHead() {
    const Generation generation = record_.generation;
    if (fits_ && !heads_.empty()) {
      heads_.back().head->Seal();
      sealed_bytes_ += heads_.back().head->bytes();
    }
    const uint64_t room = fits_ ? max_bytes_ - std::min(max_bytes_, sealed_bytes_) : 0;
    MR_ASSIGN(std::optional<LoggedHead> imaged,
              images_.Load(generation, std::min<uint64_t>(room, ReservedMemory::capacity())));
    if (!imaged) {
      heads_.push_back({generation, fits_ ? std::make_shared<head::Head>() : nullptr});
      return absl::OkStatus();
    }
    if (follower_ == nullptr || follower_->SkipReplayed(generation, imaged->records))
      resume_at_ = imaged->end;
    heads_.push_back(*std::move(imaged));
    DropHeadsUnlessTheyFit();
    return absl::OkStatus();
  }

  absl::Status Apply(LoggedHead& logged) {
    if (!fits_) {
      const bool follows =
          record_.generation == logged.generation && record_.first_new_series == logged.series;
      return follows ? absl::OkStatus() : DoesNotFollow();
    }
    MR_TRY(
        InternNextRecord(record_, logged.generation, logged.series, logged.head->mutable_index()));
    logged.head->Apply(record_.rows, record_.packed_metadata);
    DropHeadsUnlessTheyFit();
    return absl::OkStatus();
  }

  // The process that wrote a head may have had more addresses, as well as more memory.
  void DropHeadsUnlessTheyFit() {
    if (!fits_ || heads_.empty()) return;
    const head::Head& last = *heads_.back().head;
    flush_bytes_ = std::max<uint64_t>(flush_bytes_, last.flush_bytes());
    fits_ = sealed_bytes_ + last.bytes() + flush_bytes_ <= max_bytes_ && !last.is_full();
    if (fits_) return;
    for (LoggedHead& logged : heads_) logged.head.reset();
  }

  const ReplaySource& source_;
  HeadImages& images_;
  StoreFollower* const follower_;
  const uint64_t max_bytes_;

  std::vector<LoggedHead> heads_;
  std::optional<wal::WalPosition> resume_at_;
  bool fits_ = true;
  uint64_t sealed_bytes_ = 0;
  uint64_t flush_bytes_ = 0;
  WalRecord record_;
};

// Applies what the record has of the series from `first` up to `end`, which become 0, 1, 2...
absl::Status ApplyPart(WalRecord& record, SeriesId first, SeriesId end, head::Head& part) {
  index::SeriesIndex& index = part.mutable_index();
  if (record.first_new_series >= first && record.series_end <= end) {
    MR_TRY(record.InternSeries(index, [](SeriesId, SeriesId) {}));
  } else if (record.first_new_series < end && record.series_end > first) {
    index::SeriesIndex all;
    std::vector<LabelView> labels;
    MR_TRY(record.InternSeries(all, [&](SeriesId logged, SeriesId id) {
      if (logged < first || logged >= end) return;
      all.ReadLabels(id, labels);
      index.Intern(labels);
    }));
  }
  if (index.size() != std::clamp(record.series_end, first, end) - first) return DoesNotFollow();
  storage::SampleRows& rows = record.rows;
  rows.Filter([&](SeriesId series, Timestamp) { return series >= first && series < end; });
  for (SeriesId& series : rows.series) series -= first;
  for (storage::SampleRows::ExemplarRow& exemplar : rows.exemplars) exemplar.series -= first;
  if (first > 0) record.packed_metadata.clear();
  part.Apply(rows, record.packed_metadata);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<LoggedHead>> ReplayHeads(const ReplaySource& source, HeadImages& images,
                                                    StoreFollower* follower, uint64_t max_bytes) {
  return Replayer(source, images, follower, max_bytes).Run();
}

absl::Status ReplayInParts(
    const ReplaySource& source, const LoggedHead& logged, uint64_t max_bytes,
    absl::FunctionRef<absl::Status(std::shared_ptr<head::Head> part, bool is_last)> visit) {
  max_bytes = std::min<uint64_t>(max_bytes, ReservedMemory::capacity() / 2);
  WalRecord record;
  SeriesId first = 0;
  SeriesId count = logged.series;
  while (true) {
    const SeriesId end = first + std::min(count, logged.series - first);
    auto part = std::make_shared<head::Head>();
    bool fits = true;
    MR_TRY(VisitRecords(source, source.from, logged.end, [&](std::string_view bytes, auto) {
      MR_TRY(record.DecodeStored(bytes));
      if (record.generation != logged.generation) return absl::OkStatus();
      MR_TRY(ApplyPart(record, first, end, *part));
      fits = part->bytes() <= max_bytes || end - first <= 1;
      return fits ? absl::OkStatus() : absl::CancelledError();
    }));
    if (!fits) {
      count = std::max<SeriesId>(part->index().size() / 2, 1);
      continue;
    }
    if (part->bytes() < max_bytes / 3) count = std::min(2 * count, logged.series);
    part->Seal();
    MR_TRY(visit(std::move(part), end == logged.series));
    if (end == logged.series) return absl::OkStatus();
    first = end;
  }
}

absl::Status InternNextRecord(const WalRecord& record, Generation generation,
                              SeriesId logged_series, index::SeriesIndex& index) {
  bool follows = record.generation == generation && record.first_new_series == logged_series;
  MR_TRY(record.InternSeries(
      index, [&](SeriesId logged, SeriesId interned) { follows &= logged == interned; }));
  return follows ? absl::OkStatus() : DoesNotFollow();
}

absl::Status WithRepairHelp(const absl::Status& status, std::string_view data_dir) {
  if (!absl::IsDataLoss(status)) return status;
  return absl::DataLossError(
      Cat(status.message(), ". Run `millrace repair ", data_dir,
          "`: it keeps a copy of the WAL, saves every intact record, and reports what was lost"));
}

absl::Status WithWalPosition(const absl::Status& status, std::string_view data_dir,
                             wal::WalPosition end) {
  if (status.ok()) return status;
  return Annotate(
      status, Cat("WAL segment ", wal::SegmentPath(io::JoinPath(data_dir, kWalDir), end.segment),
                  ", before offset ", end.offset));
}

}  // namespace millrace::db
