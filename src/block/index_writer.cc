#include "block/index_writer.h"

#include <algorithm>

#include "base/text.h"
#include "block/postings.h"

namespace millrace::block {
namespace {

constexpr size_t kSeriesPerPage = 1024;
constexpr size_t kLabelsPerPage = 1024;
constexpr size_t kLabelPageTextBytes = 64 << 10;
constexpr size_t kPostingsPageBytes = 32 << 10;

// Builds one page of labels, in which a value is stored as a change to the one before.
class LabelPageBuilder {
 public:
  bool full() const { return count_ == kLabelsPerPage || text_bytes_ >= kLabelPageTextBytes; }

  void Add(std::string_view value, const PostingsRef& list) {
    if (count_++ == 0) PutVarint(lists_, list.offset);
    const size_t shared = std::ranges::mismatch(value, before_).in1 - value.begin();
    PutVarint(lengths_, shared);
    PutVarint(lengths_, value.size() - shared);
    suffixes_.append(value.substr(shared));
    PutSigned(lists_, int64_t{list.first_series} - first_series_before_);
    PutVarint(lists_, list.size);
    before_ = value;
    first_series_before_ = list.first_series;
    text_bytes_ += value.size();
  }

  ByteBuffer Build() const {
    ByteBuffer page;
    PutString(page, lengths_.view());
    PutString(page, suffixes_.view());
    page.append(lists_);
    return page;
  }

 private:
  ByteBuffer lengths_;
  ByteBuffer suffixes_;
  ByteBuffer lists_;
  std::string_view before_;
  uint32_t first_series_before_ = 0;
  size_t count_ = 0;
  size_t text_bytes_ = 0;
};

ByteBuffer Renumber(std::string_view label_rows, std::span<const uint32_t> ranks) {
  ByteBuffer out;
  out.reserve(label_rows.size());
  Buffer<uint32_t> row;
  Buffer<uint32_t> ranked;
  Buffer<uint32_t> ranked_before;
  for (ByteReader in(label_rows); !in.empty(); ranked.swap(ranked_before)) {
    ReadLabelRow(in, row);
    ranked.resize(row.size());
    for (size_t i = 0; i < row.size(); ++i) ranked[i] = ranks[row[i]];
    PutLabelRow(ranked, ranked_before, out);
  }
  return out;
}

std::span<const PageEntry> PagesBetween(const PageTable& table, uint64_t begin, uint64_t end) {
  if (begin == end) return {};
  return {FindPage(table, begin), FindPage(table, end - 1) + 1};
}

}  // namespace

absl::Status IndexWriter::StartSeries(LabelsView labels) {
  if (series_count_ == UINT32_MAX || labels.size() > UINT32_MAX - labels_.size()) {
    return absl::InvalidArgumentError("a block holds fewer than 2^32 series and labels");
  }
  const size_t common = std::min(labels.size(), started_row_.size());
  size_t same = 0;
  while (same < common && labels_[started_row_[same]] == labels[same]) ++same;
  const bool rises = same < common ? labels_[started_row_[same]] < labels[same]
                                   : labels.size() > started_row_.size();
  if (has_started_ && !rises) {
    return absl::InvalidArgumentError(
        Cat("series ", FormatLabels(labels), " does not sort after ", FormatSeries()));
  }
  has_started_ = true;
  started_row_.resize(labels.size());
  for (size_t i = same; i < labels.size(); ++i) {
    const bool unchanged = i > same && i < common && labels_[started_row_[i]] == labels[i];
    if (!unchanged) started_row_[i] = labels_.Intern(labels[i]);
  }
  return absl::OkStatus();
}

void IndexWriter::KeepSeries(TimeRange range, uint64_t sample_bytes, uint64_t exemplar_bytes,
                             SummarySizes summary_bytes) {
  if (series_count_++ % kSeriesPerPage == 0) {
    const uint64_t data_end = pending_.empty() ? 0 : pending_.back().data_end;
    if (!pending_.empty()) {
      const PendingPage& full = pending_.back();
      // The postings take no more than the rows that they come from.
      full_pages_bytes_ += full.label_rows.capacity() + full.label_rows.size() +
                           full.times.capacity() + full.sizes.capacity() +
                           2 * full.summary_sizes[kHours].capacity();
    }
    pending_.push_back({.data_begin = data_end, .data_end = data_end});
    kept_row_.clear();
    kept_range_ = {0, 0};
  }
  PendingPage& page = pending_.back();
  PutLabelRow(started_row_, kept_row_, page.label_rows);
  PutSigned(page.times, WrappingSub(range.min, kept_range_.min));
  PutSigned(page.times, WrappingSub(range.max, kept_range_.max));
  PutVarint(page.sizes, sample_bytes * 2 + (exemplar_bytes > 0 ? 1 : 0));
  if (exemplar_bytes > 0) PutVarint(page.sizes, exemplar_bytes);
  for (const SummaryLevel level : kSummaryLevels) {
    // Nothing is held for a page until one of its series has summaries.
    if (page.summary_bytes[level] == 0 && summary_bytes[level] > 0)
      page.summary_sizes[level].resize(page.series, 0);
    page.summary_bytes[level] += summary_bytes[level];
    if (page.summary_bytes[level] > 0) PutVarint(page.summary_sizes[level], summary_bytes[level]);
  }
  ++page.series;
  page.range.Extend(range);
  page.data_end += sample_bytes + exemplar_bytes;

  if (label_is_kept_.size() < labels_.size()) label_is_kept_.resize(labels_.size());
  for (const uint32_t label : started_row_) label_is_kept_[label] = true;
  kept_row_.clear();
  kept_row_.append(started_row_);
  kept_range_ = range;
}

size_t IndexWriter::peak_bytes() const {
  constexpr size_t kFinishBytesPerLabel =
      2 * sizeof(uint32_t) + sizeof(PostingsRef) + sizeof(PostingsEncoder);
  return full_pages_bytes_ + labels_.bytes() + labels_.size() * kFinishBytesPerLabel;
}

std::string IndexWriter::FormatSeries() const {
  std::vector<LabelView> labels;
  for (const uint32_t label : started_row_) labels.push_back(labels_[label]);
  return FormatLabels(labels);
}

absl::Status IndexWriter::Finish(const PageTable& data, const SummaryTables& summaries,
                                 PageWriter& pages, BlockDirectory& directory) {
  for (const PageTable& table : summaries) {
    for (const PageEntry& page : table) directory.summary_bytes += page.ref.size;
  }
  std::vector<uint32_t> sorted;
  sorted.reserve(label_is_kept_.size());
  for (size_t label = 0; label < label_is_kept_.size(); ++label) {
    if (label_is_kept_[label]) sorted.push_back(label);
  }
  labels_.FreezeAndSort(sorted);
  {
    std::vector<uint32_t> ranks(labels_.size());
    for (size_t rank = 0; rank < sorted.size(); ++rank) ranks[sorted[rank]] = rank;
    MR_TRY(WriteSeries(data, summaries, ranks, pages, directory.series));
  }
  std::vector<PostingsRef> lists(sorted.size());
  MR_ASSIGN(directory.postings, WritePostings(lists, pages));
  return WriteLabels(sorted, lists, pages, directory);
}

absl::Status IndexWriter::WriteSeries(const PageTable& data, const SummaryTables& summaries,
                                      std::span<const uint32_t> ranks, PageWriter& pages,
                                      PageTable& table) {
  ByteBuffer bytes;
  uint64_t begin = 0;
  const bool has_summaries = !summaries[kHours].empty() || !summaries[kDays].empty();
  SummarySizes summary_begin = {};
  for (PendingPage& page : pending_) {
    page.label_rows = Renumber(page.label_rows.view(), ranks);
    bytes.clear();
    PutString(bytes, page.label_rows.view());
    PutString(bytes, page.times.view());
    PutString(bytes, page.sizes.view());
    PutVarint(bytes, page.data_begin);
    PutPageTable(PagesBetween(data, page.data_begin, page.data_end), bytes);
    for (const SummaryLevel level : kSummaryLevels) {
      if (!has_summaries) break;
      const uint64_t first = summary_begin[level];
      summary_begin[level] += page.summary_bytes[level];
      PutPageTable(PagesBetween(summaries[level], first, summary_begin[level]), bytes);
      if (page.summary_bytes[level] > 0) PutVarint(bytes, first);
      bytes.append(page.summary_sizes[level]);
    }
    MR_ASSIGN(const PageRef ref, pages.Write(bytes.view()));
    table.push_back({ref, begin, begin + page.series, page.range});
    begin += page.series;
    page.times = {};
    page.sizes = {};
  }
  return absl::OkStatus();
}

template <typename Visit>
void IndexWriter::ForEachPosting(Visit visit) const {
  uint32_t series = 0;
  for (const PendingPage& page : pending_) {
    Buffer<uint32_t> row;
    for (ByteReader in(page.label_rows.view()); !in.empty(); ++series) {
      ReadLabelRow(in, row);
      for (const uint32_t label : row) visit(series, label);
    }
  }
}

// One pass sizes the lists, so that a second can fill one exact buffer.
absl::StatusOr<PageTable> IndexWriter::WritePostings(std::span<PostingsRef> lists,
                                                     PageWriter& pages) const {
  std::vector<PostingsEncoder> encoders;
  const auto encode_all = [&](auto take_step) {
    encoders.assign(lists.size(), {});
    ForEachPosting([&](uint32_t series, uint32_t label) {
      if (encoders[label].empty()) lists[label].first_series = series;
      encoders[label].Add(series, [&](uint64_t step) { take_step(lists[label], step); });
    });
    for (size_t label = 0; label < lists.size(); ++label) {
      encoders[label].Finish([&](uint64_t step) { take_step(lists[label], step); });
    }
  };
  encode_all([](PostingsRef& list, uint64_t step) { list.size += VarintSize(step); });
  uint64_t total = 0;
  for (PostingsRef& list : lists) {
    list.offset = total;
    total += std::exchange(list.size, 0);
  }
  ByteBuffer bytes;
  bytes.resize(total);
  encode_all([&bytes](PostingsRef& list, uint64_t step) {
    char* const start = bytes.data() + list.offset;
    list.size = StoreVarint(start + list.size, step) - start;
  });

  PageTableWriter stream(pages, kPostingsPageBytes);
  for (uint64_t at = 0; at < total; at += kPostingsPageBytes) {
    MR_TRY(stream.Append(bytes.view().substr(at, kPostingsPageBytes)));
  }
  return stream.Finish();
}

absl::Status IndexWriter::WriteLabels(std::span<const uint32_t> sorted,
                                      std::span<const PostingsRef> lists, PageWriter& pages,
                                      BlockDirectory& directory) const {
  for (uint32_t next = 0; next < sorted.size();) {
    const uint32_t begin = next;
    LabelPageBuilder page;
    for (; next < sorted.size() && !page.full(); ++next) {
      const LabelView label = labels_[sorted[next]];
      if (directory.names.empty() || directory.names.back().name != label.name) {
        directory.names.push_back({std::string(label.name), next});
      }
      directory.names.back().end = next + 1;
      page.Add(label.value, lists[next]);
    }
    MR_ASSIGN(const PageRef ref, pages.Write(page.Build().view()));
    directory.labels.push_back({ref, begin, next});
  }
  return absl::OkStatus();
}

}  // namespace millrace::block
