#include "head/window_reader.h"

#include <algorithm>

#include "model/serialization.h"

namespace millrace::head {
namespace {

constexpr size_t kFloatsPerMark = 4096;
constexpr size_t kHistogramWeight = 32;
constexpr size_t kMinPiecesPerWindow = 16;
// Every window of a shuffled series decodes all of it, so their number is bounded too.
constexpr size_t kMaxWindows = 128;

}  // namespace

void WindowReader::ReadPiece(TokenReader& stream) {
  stream.Read(kFloatsPerMark, kFloatsPerMark / kHistogramWeight, piece_);
  stream.ExpandTimes(piece_, times_);
}

absl::Status WindowReader::MarkPieces(TokenReader stream) {
  constexpr size_t kBytesPerHistogram = 1024;
  bool has_histogram = false;
  while (!stream.done()) {
    Mark mark = {stream, has_histogram ? std::make_unique<HistogramReader>(runs_) : nullptr,
                 TimeRange::Empty()};
    ReadPiece(stream);
    for (const Timestamp time : times_) mark.range.Extend({time, time});
    for (const StreamPiece::HistogramAt& histogram : piece_.histograms) {
      runs_.Read(histogram);
      has_histogram = true;
    }
    if (!mark.range.Overlaps(rest_)) continue;
    MR_TRY(reservation_.Grow(2 * sizeof(Mark) + (has_histogram ? kBytesPerHistogram : 0)));
    piece_ends_.push_back(mark.range.max);
    marks_.push_back(std::move(mark));
  }
  std::ranges::sort(piece_ends_);
  pieces_per_window_ = std::max(kMinPiecesPerWindow, marks_.size() / kMaxWindows);
  // Up to two windows of rows before Thin() runs, plus one for sorting them.
  return reservation_.Grow(3 * pieces_per_window_ * kFloatsPerMark * sizeof(Row));
}

void WindowReader::Gather(const Mark& mark, TimeRange window) {
  TokenReader stream = mark.stream;
  ReadPiece(stream);
  if (mark.runs != nullptr) runs_ = *mark.runs;
  const StreamPiece::HistogramAt* histogram = piece_.histograms.begin();
  for (size_t at = 0; at < piece_.size(); ++at) {
    const bool is_histogram = histogram != piece_.histograms.end() && histogram->row == at;
    const Histogram* const read = is_histogram ? &runs_.Read(*histogram++) : nullptr;
    if (!window.Contains(times_[at])) continue;
    const auto offset = static_cast<uint32_t>(packed_.size());
    if (is_histogram) PackHistogram(*read, packed_);
    rows_.push_back({times_[at], piece_.values[at],
                     piece_.start_times.empty() ? kNoStartTime : piece_.start_times[at], offset,
                     static_cast<uint32_t>(packed_.size() - offset)});
    weight_ += is_histogram ? kHistogramWeight : 1;
  }
}

// Drops the rows that were overwritten, and then ends the window where it is full.
void WindowReader::Thin(TimeRange& window) {
  std::ranges::stable_sort(rows_, {}, &Row::time);
  ByteBuffer packed;
  Row* kept = rows_.begin();
  weight_ = 0;
  for (size_t at = 0; at < rows_.size(); ++at) {
    Row row = rows_[at];
    if (at + 1 < rows_.size() && rows_[at + 1].time == row.time) continue;
    if (weight_ >= pieces_per_window_ * kFloatsPerMark) {
      window.max = row.time - 1;
      break;
    }
    const std::string_view bytes = packed_.view().substr(row.histogram_offset, row.histogram_size);
    row.histogram_offset = packed.size();
    packed.append(bytes);
    weight_ += bytes.empty() ? 1 : kHistogramWeight;
    *kept++ = row;
  }
  rows_.SetEnd(kept);
  packed_.swap(packed);
}

void WindowReader::Read(StreamPiece& piece, Buffer<Timestamp>& times) {
  TimeRange window = rest_;
  const size_t last_piece =
      std::ranges::lower_bound(piece_ends_, rest_.min) - piece_ends_.begin() + pieces_per_window_;
  if (last_piece < piece_ends_.size()) window.max = std::min(window.max, piece_ends_[last_piece]);
  rows_.clear();
  packed_.clear();
  weight_ = 0;
  for (const Mark& mark : marks_) {
    if (mark.range.Overlaps(window)) Gather(mark, window);
    if (weight_ >= 2 * pieces_per_window_ * kFloatsPerMark) Thin(window);
  }
  rest_ = window.max == rest_.max ? TimeRange::Empty() : TimeRange{window.max + 1, rest_.max};

  piece.Clear();
  times.clear();
  bool has_start_times = false;
  for (const Row& row : rows_) {
    if (row.histogram_size > 0)
      piece.histograms.push_back({static_cast<uint32_t>(piece.size()), kNoSlice});
    times.push_back(row.time);
    piece.values.push_back(row.value);
    piece.start_times.push_back(row.start_time);
    has_start_times |= row.start_time != kNoStartTime;
  }
  if (!has_start_times) piece.start_times.clear();
}

void WindowReader::ReadHistogram(size_t row, Histogram& out) const {
  ByteReader in(packed_.view().substr(rows_[row].histogram_offset, rows_[row].histogram_size));
  UnpackHistogram(in, out);
}

}  // namespace millrace::head
