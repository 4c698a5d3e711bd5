#pragma once

#include <memory>
#include <span>
#include <vector>

#include "arrow/convert/sample_reader.h"
#include "arrow/convert/series_grouper.h"
#include "storage/read.h"

namespace millrace::arrow {

// The floats of some record batches, regrouped as series in label order. It owns all it holds.
class SeriesTable final : public storage::SeriesSet {
 public:
  static absl::StatusOr<std::unique_ptr<SeriesTable>> Build(TableLayout layout,
                                                            std::span<const ArrayView> batches,
                                                            HashBits hash_bits = HashBits::kAll);

  size_t size() const override { return order_.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override;

  template <typename Visit>
  void ForEachLabel(size_t index, Visit visit) const {
    grouper_.ForEachLabel(order_[index], visit);
  }
  void ReadLabels(size_t index, std::vector<LabelView>& out) const {
    grouper_.ReadLabels(order_[index], out);
  }
  storage::SampleBatchView samples(size_t index) const;
  size_t skipped_rows() const { return skipped_rows_; }

  SeriesTable(TableLayout layout, HashBits hash_bits)
      : layout_(std::move(layout)), grouper_(layout_, hash_bits) {}
  SeriesTable(const SeriesTable&) = delete;

 private:
  struct Extent {
    size_t first = 0;
    size_t end = 0;
  };

  absl::Status Count(const ArrayView& batch, std::span<uint32_t> series,
                     Buffer<RowRepeat>& repeats);
  absl::Status LayOut();
  void Scatter(const ArrayView& batch, std::span<const uint32_t> series,
               std::span<const RowRepeat> repeats);
  void ScatterRows(const SampleReader& samples, const uint32_t* series, size_t first, size_t end);
  bool ScatterRounds(const SampleReader& samples, const uint32_t* series, const RowRepeat& repeat);
  void OrderByTime(Extent& extent);

  const TableLayout layout_;
  SeriesGrouper grouper_;
  std::vector<uint32_t> order_;  // The grouper's series that have a sample.
  std::vector<Extent> extents_;  // For each of the grouper's series, its part of the two columns.
  Buffer<uint8_t> is_in_round_;  // The same, and all zero between the calls of ScatterRounds().
  Buffer<uint64_t> storage_;
  Timestamp* times_ = nullptr;
  FloatBits* values_ = nullptr;
  size_t skipped_rows_ = 0;
};

}  // namespace millrace::arrow
