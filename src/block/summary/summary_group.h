#pragma once

// Summaries are stored in groups, a column for each field. A reader decodes only the columns that
// its function needs. docs/formats/block.md specifies the bytes.

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "block/summary/summary.h"

namespace millrace::block {

inline constexpr size_t kMaxGroupSummaries = 1024;

// In the stored order.
enum class SummaryColumn : uint8_t {
  kLastTime,
  kDuration,
  kCount,
  kFlags,
  kInterval,
  kLastStep,
  kTailCount,
  kTailDuration,
  kStartTime,
  kFirst,  // From here on the columns are of floats, and these three may be of histograms.
  kTail,
  kLast,
  kMin,
  kMax,
  kSum,
  kError,
};
inline constexpr size_t kSummaryColumns = static_cast<size_t>(SummaryColumn::kError) + 1;

// An error is stored as a multiple of a small part of its sum's last digit, which makes most of
// them short integers. This says whether that loses nothing.
bool CanStoreError(double sum, double error);
double ErrorFromStored(double sum, double stored);

// Writes a group of the first of `summaries`, and returns how many it took. They are not empty.
size_t PutSummaryGroup(std::span<const Summary> summaries, std::span<const Histogram> histograms,
                       ByteBuffer& out);

// Decodes the columns of a group as they are asked for.
class SummaryGroup {
 public:
  // `body` must stay valid until the next call.
  void Parse(std::string_view body);
  void Clear() { size_ = 0; }
  // False once any part is found malformed. The columns then hold unspecified values.
  bool ok() const { return ok_; }

  size_t size() const { return size_; }
  SummaryType type() const { return type_; }
  bool Has(SummaryColumn column) const { return !stored_[static_cast<size_t>(column)].empty(); }

  // Integers, or the bits of floats. The last times rise, and no duration is negative.
  const int64_t* operator[](SummaryColumn column) {
    const auto at = static_cast<size_t>(column);
    return columns_[at] != nullptr ? columns_[at] : Decode(column);
  }
  // `column` is kFirst, kTail or kLast, of a group of histograms.
  const Histogram* Histograms(SummaryColumn column);

  size_t memory_bytes() const;

 private:
  const int64_t* Decode(SummaryColumn column);

  bool ok_ = false;
  size_t size_ = 0;
  SummaryType type_ = SummaryType::kFloats;
  std::array<std::string_view, kSummaryColumns> stored_;
  std::array<const int64_t*, kSummaryColumns> columns_ = {};
  Buffer<int64_t> decoded_;  // Has room for all, so that none moves.
  std::array<std::vector<Histogram>, 3> histograms_;
  std::array<bool, 3> has_histograms_ = {};
};

}  // namespace millrace::block
