#include <algorithm>
#include <optional>

#include "block/selection.h"

namespace millrace::block {
namespace {

// Bypasses the cache: a scan needs each page once, and would evict the pages that queries use.
class BlockScanner {
 public:
  BlockScanner(const BlockReader& block, const storage::IndexScan& scan,
               storage::IndexVisitor& visitor)
      : block_(block), scan_(scan), visitor_(visitor), reservation_(scan.context.memory) {}

  absl::Status Run() {
    if (block_.directory().series.empty()) return absl::OkStatus();
    if (!scan_.any_of.empty()) MR_TRY(Select());
    if (selected_ && selected_->empty()) return absl::OkStatus();
    MR_TRY(NumberLabels());
    const double index_share = IndexBytes() / block_.directory().series.back().end;
    return ForEachPage([&](SeriesPage& page, std::span<const uint32_t> rows) {
      for (uint32_t& label : page.labels) label = numbers_[label];
      batch_.clear();
      const PageEntry* data = page.data.data();
      for (const uint32_t row : rows) {
        batch_.push_back({page.labels_of(row), page.series[row].range,
                          index_share + DataBytes(page, page.series[row], data)});
      }
      return visitor_.Visit(batch_);
    });
  }

 private:
  static constexpr uint32_t kUnwanted = 0;
  static constexpr uint32_t kWanted = 1;

  absl::Status Select() {
    selected_.emplace();
    for (const Selector& selector : scan_.any_of) {
      MemoryReservation found_reservation(scan_.context.memory);
      // Select over all time, so that no series pages are read just to check time ranges.
      MR_ASSIGN(const std::vector<uint32_t> found,
                SelectSeries(block_, selector, {}, scan_.context, found_reservation));
      MR_TRY(reservation_.GrowTo((2 * selected_->size() + found.size()) * sizeof(uint32_t)));
      std::vector<uint32_t> united;
      united.reserve(selected_->size() + found.size());
      std::ranges::set_union(*selected_, found, std::back_inserter(united));
      selected_ = std::move(united);
    }
    return absl::OkStatus();
  }

  // Calls take(page, rows) for each page that has selected series inside the range.
  template <typename Take>
  absl::Status ForEachPage(Take take) {
    std::vector<uint32_t> rows;
    for (const PageEntry& entry : block_.directory().series) {
      if (!entry.range.Overlaps(scan_.range)) continue;
      rows.clear();
      if (selected_) {
        for (auto at = std::ranges::lower_bound(*selected_, entry.begin);
             at != selected_->end() && *at < entry.end; ++at) {
          rows.push_back(*at - entry.begin);
        }
        if (rows.empty()) continue;
      }
      MR_TRY(scan_.context.Check());
      MR_ASSIGN(auto page, block_.ReadIndexPage<SeriesPage>(entry));
      for (uint32_t row = 0; !selected_ && row < page.series.size(); ++row) rows.push_back(row);
      std::erase_if(rows,
                    [&](uint32_t row) { return !page.series[row].range.Overlaps(scan_.range); });
      MR_TRY(take(page, rows));
    }
    return absl::OkStatus();
  }

  // Gets the visitor's number for each label in use. It goes through the label pages in order,
  // because series refer to labels in no useful order.
  absl::Status NumberLabels() {
    const BlockDirectory& directory = block_.directory();
    MR_TRY(reservation_.Grow(directory.label_count() * sizeof(uint32_t)));
    numbers_.assign(directory.label_count(), selected_ ? kUnwanted : kWanted);
    if (selected_) {
      MR_TRY(ForEachPage([&](const SeriesPage& page, std::span<const uint32_t> rows) {
        for (const uint32_t row : rows) {
          for (const uint32_t label : page.labels_of(row)) numbers_[label] = kWanted;
        }
        return absl::OkStatus();
      }));
    }
    for (const PageEntry& entry : directory.labels) {
      const auto numbers = std::span(numbers_).subspan(entry.begin, entry.end - entry.begin);
      if (std::ranges::find(numbers, kWanted) == numbers.end()) continue;
      MR_TRY(scan_.context.Check());
      MR_ASSIGN(const auto page, block_.ReadIndexPage<LabelPage>(entry));
      for (size_t i = 0; i < numbers.size(); ++i) {
        if (numbers[i] == kUnwanted) continue;
        MR_ASSIGN(numbers[i],
                  visitor_.NumberLabel({directory.names[page.labels[i].name].name, page.value(i)}));
      }
    }
    return absl::OkStatus();
  }

  // The size of the file without its data pages.
  double IndexBytes() const {
    const BlockDirectory& directory = block_.directory();
    uint64_t bytes = block_.last_page().size + directory.metadata.size + directory.summary_bytes;
    for (const PageTable* table :
         {&directory.labels, &directory.series, &directory.postings, &directory.timelines}) {
      for (const PageEntry& entry : *table) bytes += entry.ref.size;
    }
    return static_cast<double>(bytes);
  }

  // The series' share of the compressed size of each data page that it touches. `data` only moves
  // forward through the page table, so series must come in increasing order.
  static double DataBytes(const SeriesPage& page, const SeriesPage::Series& series,
                          const PageEntry*& data) {
    const PageEntry* const end = page.data.data() + page.data.size();
    while (data != end && data->end <= series.samples_begin) ++data;
    double bytes = 0;
    for (const PageEntry* at = data; at != end && at->begin < series.end; ++at) {
      const uint64_t part =
          std::min(at->end, series.end) - std::max(at->begin, series.samples_begin);
      bytes += static_cast<double>(part) * at->ref.size / (at->end - at->begin);
    }
    return bytes;
  }

  const BlockReader& block_;
  const storage::IndexScan& scan_;
  storage::IndexVisitor& visitor_;
  MemoryReservation reservation_;
  std::optional<std::vector<uint32_t>> selected_;  // Absent if all are.
  std::vector<uint32_t> numbers_;  // Maps the block's label numbers to the visitor's.
  std::vector<storage::IndexedSeries> batch_;
};

}  // namespace

absl::Status QueryableBlock::ScanIndex(const storage::IndexScan& scan,
                                       storage::IndexVisitor& visitor) const {
  MR_TRY(scan.context.Check());
  MR_ASSIGN(const BlockReader block, NewReader(scan.context));
  return BlockScanner(block, scan, visitor).Run();
}

}  // namespace millrace::block
