#include "cli/compare/record_sorter.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/bytes.h"
#include "base/text.h"

namespace millrace::cli {
namespace {

// The merge holds a piece of each run.
constexpr size_t kSortedPieceBytes = 8 << 10;

// With this code, the window is not tried again.
absl::Status OfTemporaryFile(const absl::Status& status) {
  if (status.ok()) return status;
  return absl::FailedPreconditionError(
      Cat(status.message(), "; set TMPDIR, or a shorter --window"));
}

}  // namespace

absl::Status RecordSorter::Add(std::string_view key, std::string_view value) {
  starts_.push_back(held_.size());
  PutString(held_, key);
  PutString(held_, value);
  if (held_.size() + starts_.size() * sizeof(size_t) < memory_bytes_) return absl::OkStatus();
  return OfTemporaryFile(EndRun(/*is_last=*/false));
}

absl::Status RecordSorter::EndRun(bool is_last) {
  std::ranges::stable_sort(starts_, {}, [this](size_t start) {
    return ByteReader(held_.view().substr(start)).String();
  });
  Run& run = runs_.emplace_back();
  run.next_piece = spool_->size();
  ByteBuffer piece;
  for (size_t i = 0; i < starts_.size(); ++i) {
    ByteReader in(held_.view().substr(starts_[i]));
    PutString(piece, in.String());
    PutString(piece, in.String());
    if (is_last || (piece.size() < kSortedPieceBytes && i + 1 < starts_.size())) continue;
    ByteBuffer size;
    PutFixed<uint64_t>(size, piece.size());
    MR_TRY(spool_->Append(size.view()));
    MR_TRY(spool_->Append(piece.view()));
    piece.clear();
  }
  run.end = spool_->size();
  if (is_last) run.piece = std::move(piece);
  run.rest = run.piece.view();
  held_.clear();
  starts_.clear();
  return absl::OkStatus();
}

absl::Status RecordSorter::ReadPiece(Run& run) const {
  MR_TRY(spool_->Read(run.next_piece, sizeof(uint64_t), run.piece));
  const auto size = Load<uint64_t>(run.piece.data());
  MR_TRY(spool_->Read(run.next_piece + sizeof(size), size, run.piece));
  run.next_piece += sizeof(size) + size;
  run.rest = run.piece.view();
  return absl::OkStatus();
}

absl::Status RecordSorter::Sort() {
  MR_TRY(EndRun(/*is_last=*/true));
  held_ = ByteBuffer();
  for (size_t run = 0; run < runs_.size(); ++run) MR_TRY(Advance(run));
  return absl::OkStatus();
}

bool RecordSorter::IsLater(size_t a, size_t b) const {
  return std::tie(runs_[a].key, a) > std::tie(runs_[b].key, b);
}

absl::Status RecordSorter::Advance(size_t number) {
  Run& run = runs_[number];
  if (run.rest.empty() && run.next_piece < run.end) MR_TRY(OfTemporaryFile(ReadPiece(run)));
  if (run.rest.empty()) return absl::OkStatus();
  ByteReader in(run.rest);
  run.key = in.String();
  run.value = in.String();
  run.rest = in.rest();
  heap_.push_back(number);
  std::ranges::push_heap(heap_, std::bind_front(&RecordSorter::IsLater, this));
  return absl::OkStatus();
}

absl::Status RecordSorter::Next() {
  std::ranges::pop_heap(heap_, std::bind_front(&RecordSorter::IsLater, this));
  const size_t run = heap_.back();
  heap_.pop_back();
  return Advance(run);
}

}  // namespace millrace::cli
