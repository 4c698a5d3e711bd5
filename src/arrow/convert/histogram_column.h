#pragma once

// Native histograms as a struct column; docs/arrow.md lists its members.

#include <array>

#include "arrow/ipc/array.h"
#include "base/status.h"
#include "model/histogram.h"

namespace millrace::arrow {

inline constexpr size_t kHistogramMembers = 17;

ArrowField HistogramField(std::string_view name);

class HistogramColumnBuilder {
 public:
  // The rows since the last histogram are null.
  void Set(size_t row, const Histogram& histogram);
  bool empty() const { return present_.size() == 0; }
  size_t bytes() const;
  // `array` is valid until the next change.
  void Describe(size_t rows, ArrayView& array);
  void Clear() { *this = {}; }

 private:
  struct Member {
    BitmapBuilder present;
    ByteBuffer values;
    Buffer<int32_t> offsets;  // Of a list.
  };

  void PadTo(size_t rows);

  BitmapBuilder present_;
  std::vector<Member> members_;
};

class HistogramColumnReader {
 public:
  // Returns InvalidArgument unless `field` has every member, each of its type.
  absl::Status Bind(const ArrowField& field);
  // The result is not yet checked by NormalizeHistogram(). A null member is zero or empty.
  void Read(const ArrayView& array, size_t row, Histogram& out) const;

 private:
  struct Member {
    size_t position = 0;
    int offset_width = 0;
  };

  std::array<Member, kHistogramMembers> members_;
};

}  // namespace millrace::arrow
