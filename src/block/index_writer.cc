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
// So much is compressed at a time, by all threads.
constexpr size_t kQueuedIndexBytes = 512 << 10;
constexpr size_t kMinLabelsToCut = 128;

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

  void AddTo(PageQueue& pages, Packing packing, PageTable& table) const {
    ByteBuffer page;
    PutString(page, lengths_.view());
    const size_t text_begin = page.size();
    PutString(page, suffixes_.view());
    if (count_ >= kMinLabelsToCut) packing.cuts = {text_begin, page.size()};
    page.append(lists_);
    pages.Add(std::move(page), packing, table);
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

[[gnu::noinline]] absl::StatusOr<uint32_t> IndexWriter::NumberOf(const LabelView& label) {
  if (labels_.size() == UINT32_MAX)
    return absl::InvalidArgumentError("a block holds fewer than 2^32 labels");
  return labels_.Intern(label);
}

absl::Status IndexWriter::StartSeries(Buffer<uint32_t>& row) {
  if (series_count_ == UINT32_MAX)
    return absl::InvalidArgumentError("a block holds fewer than 2^32 series");
  const auto [before, now] = std::ranges::mismatch(started_row_, row);
  const bool rises =
      now != row.end() && (before == started_row_.end() || labels_[*before] < labels_[*now]);
  if (std::exchange(has_started_, true) && !rises) {
    return absl::InvalidArgumentError(
        Cat("series ", Format(row), " does not sort after ", FormatSeries()));
  }
  started_row_.swap(row);
  return absl::OkStatus();
}

void IndexWriter::KeepSeries(TimeRange range, uint64_t sample_bytes, uint64_t exemplar_bytes,
                             SummarySizes summary_bytes) {
  if (series_count_++ % kSeriesPerPage == 0) {
    PendingPage next;
    if (!pending_.empty()) {
      const PendingPage& full = pending_.back();
      // The postings take no more than the rows that they come from.
      full_pages_bytes_ += full.label_rows.capacity() + full.label_rows.size() +
                           full.times.capacity() + full.sizes.capacity() +
                           2 * full.summary_sizes[kHours].capacity();
      next.data_begin = next.data_end = full.data_end;
      for (const SummaryLevel level : kSummaryLevels)
        next.summary_begin[level] = full.summary_begin[level] + full.summary_bytes[level];
    }
    pending_.push_back(std::move(next));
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

  label_is_kept_.resize(labels_.size(), false);
  kept_row_.resize(started_row_.size());
  for (size_t i = 0; i < kept_row_.size(); ++i)
    label_is_kept_[kept_row_[i] = started_row_[i]] = true;
  kept_range_ = range;
}

size_t IndexWriter::peak_bytes() const {
  constexpr size_t kFinishBytesPerLabel =
      sizeof(bool) + 2 * sizeof(uint32_t) + sizeof(PostingsRef) + sizeof(PostingsEncoder);
  return full_pages_bytes_ + labels_.bytes() + labels_.size() * kFinishBytesPerLabel;
}

[[gnu::noinline]] std::string IndexWriter::Format(std::span<const uint32_t> row) const {
  std::vector<LabelView> labels;
  for (const uint32_t label : row) labels.push_back(labels_[label]);
  return FormatLabels(labels);
}

absl::Status IndexWriter::Finish(const PageTable& data, const SummaryTables& summaries,
                                 PageWriter& file, RunTasks run, BlockDirectory& directory) {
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
    MR_TRY(WriteSeries(data, summaries, ranks, file, run, directory.series));
  }
  std::vector<PostingsRef> lists(sorted.size());
  PageQueue pages(file);
  PageTableWriter postings(pages, kPostingsPageBytes);
  {
    const ByteBuffer bytes = EncodePostings(lists);
    for (uint64_t at = 0; at < bytes.size(); at += kPostingsPageBytes) {
      postings.Append(bytes.view().substr(at, kPostingsPageBytes));
      if (pages.waiting_bytes() >= kQueuedIndexBytes) MR_TRY(pages.WriteAll(run));
    }
  }
  postings.EndPage();
  MR_TRY(WriteLabels(sorted, lists, pages, run, directory));
  directory.postings = postings.table();
  return absl::OkStatus();
}

ByteBuffer IndexWriter::BuildSeriesPage(const PendingPage& page, const PageTable& data,
                                        const SummaryTables& summaries) {
  ByteBuffer bytes;
  PutString(bytes, page.label_rows.view());
  PutString(bytes, page.times.view());
  PutString(bytes, page.sizes.view());
  PutVarint(bytes, page.data_begin);
  PutPageTable(PagesBetween(data, page.data_begin, page.data_end), bytes);
  if (summaries[kHours].empty() && summaries[kDays].empty()) return bytes;
  for (const SummaryLevel level : kSummaryLevels) {
    const uint64_t first = page.summary_begin[level];
    PutPageTable(PagesBetween(summaries[level], first, first + page.summary_bytes[level]), bytes);
    if (page.summary_bytes[level] > 0) PutVarint(bytes, first);
    bytes.append(page.summary_sizes[level]);
  }
  return bytes;
}

absl::Status IndexWriter::WriteSeries(const PageTable& data, const SummaryTables& summaries,
                                      std::span<const uint32_t> ranks, PageWriter& file,
                                      RunTasks run, PageTable& table) {
  constexpr size_t kPagesAtATime = 64;
  for (size_t first = 0; first < pending_.size(); first += kPagesAtATime) {
    std::vector<absl::StatusOr<PackedPage>> packed(
        std::min(kPagesAtATime, pending_.size() - first));
    run(packed.size(), [&](size_t i) {
      PendingPage& page = pending_[first + i];
      page.label_rows = Renumber(page.label_rows.view(), ranks);
      packed[i] =
          PackedPage::Of(BuildSeriesPage(page, data, summaries).view(), Packing::OfPage(first + i));
      page.times = {};
      page.sizes = {};
    });
    for (size_t i = 0; i < packed.size(); ++i) {
      const PendingPage& page = pending_[first + i];
      const uint64_t begin = (first + i) * kSeriesPerPage;
      MR_ASSIGN(const PageRef ref, file.Write(std::move(packed[i])));
      table.push_back({ref, begin, begin + page.series, page.range});
    }
  }
  return absl::OkStatus();
}

// Neighbours share most labels, and a row shows those as zeros.
template <typename Visit>
void IndexWriter::ForEachPostingRun(Visit visit) const {
  struct Run {
    uint32_t label;
    uint32_t begin;
  };
  std::vector<Run> runs;  // By the place in a row.
  uint32_t series = 0;
  const auto end_runs_from = [&](size_t place) {
    for (; runs.size() > place; runs.pop_back())
      visit(runs.back().label, runs.back().begin, series);
  };
  for (const PendingPage& page : pending_) {
    const std::string_view rows = page.label_rows.view();
    for (const char* at = rows.data(); at != rows.data() + rows.size(); ++series) {
      const size_t count = LoadTrustedVarint(at);
      end_runs_from(count);
      for (Run& run : runs) {
        const uint64_t change = LoadTrustedVarint(at);
        if (change == 0) continue;
        visit(run.label, run.begin, series);
        run = {static_cast<uint32_t>(run.label + UnZigZag(change)), series};
      }
      while (runs.size() < count)
        runs.push_back({static_cast<uint32_t>(UnZigZag(LoadTrustedVarint(at))), series});
    }
    end_runs_from(0);
  }
}

// One pass sizes the lists, so that a second can fill one exact buffer.
ByteBuffer IndexWriter::EncodePostings(std::span<PostingsRef> lists) const {
  std::vector<PostingsEncoder> encoders;
  const auto encode_all = [&](auto take_step) {
    encoders.assign(lists.size(), {});
    ForEachPostingRun([&](uint32_t label, uint32_t begin, uint32_t end) {
      if (encoders[label].empty()) lists[label].first_series = begin;
      encoders[label].Add(begin, end, [&](uint64_t step) { take_step(lists[label], step); });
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
  return bytes;
}

absl::Status IndexWriter::WriteLabels(std::span<const uint32_t> sorted,
                                      std::span<const PostingsRef> lists, PageQueue& pages,
                                      RunTasks run, BlockDirectory& directory) const {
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
    directory.labels.push_back({{}, begin, next});
    page.AddTo(pages, Packing::OfPage(directory.labels.size() - 1), directory.labels);
    if (pages.waiting_bytes() >= kQueuedIndexBytes) MR_TRY(pages.WriteAll(run));
  }
  return pages.WriteAll(run);
}

}  // namespace millrace::block
