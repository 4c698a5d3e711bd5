#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace millrace::block {

// The series numbers `begin` to `end` - 1.
struct SeriesWindow {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool empty() const { return begin >= end; }
  uint64_t size() const { return empty() ? 0 : end - begin; }
  SeriesWindow Intersect(SeriesWindow other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

// A bitmap of series numbers. It spans only the stretch that is in use, which in label order is
// short for the series of one metric.
class SeriesBitmap {
 public:
  // No number below `lowest` may be added.
  explicit SeriesBitmap(uint64_t lowest) : first_word_(lowest / 64) {}

  void Add(SeriesWindow run);
  // `other` must have been made with the same `lowest`.
  void Unite(const SeriesBitmap& other);
  void Intersect(const SeriesBitmap& other);
  void Subtract(const SeriesBitmap& other);

  bool Contains(uint64_t number) const { return (WordAt(number / 64) >> number % 64 & 1) != 0; }
  std::optional<uint32_t> FirstAbsentIn(SeriesWindow window) const;
  size_t Count() const;
  size_t memory_bytes() const { return words_.capacity() * sizeof(uint64_t); }
  // A window that contains all the numbers, rounded outward to multiples of 64.
  SeriesWindow Bounds() const;

  // Calls visit(number) for those inside `window`, in increasing order.
  template <typename Visit>
  void ForEachIn(SeriesWindow window, Visit visit) const {
    for (uint64_t word = window.begin / 64; word * 64 < window.end; ++word) {
      for (uint64_t bits = WordAt(word); bits != 0; bits &= bits - 1) {
        const uint64_t number = word * 64 + std::countr_zero(bits);
        if (number >= window.begin && number < window.end) visit(static_cast<uint32_t>(number));
      }
    }
  }

 private:
  uint64_t WordAt(uint64_t word) const {
    return word - first_word_ < words_.size() ? words_[word - first_word_] : 0;
  }

  uint64_t first_word_;
  std::vector<uint64_t> words_;
};

}  // namespace millrace::block
