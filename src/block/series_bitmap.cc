#include "block/series_bitmap.h"

namespace millrace::block {

void SeriesBitmap::Add(SeriesWindow run) {
  if (run.empty()) return;
  const size_t first = run.begin / 64 - first_word_;
  const size_t last = (run.end - 1) / 64 - first_word_;
  if (last >= words_.size()) words_.resize(last + 1);
  const uint64_t from_begin = UINT64_MAX << run.begin % 64;
  const uint64_t to_end = UINT64_MAX >> (63 - (run.end - 1) % 64);
  if (first == last) {
    words_[first] |= from_begin & to_end;
    return;
  }
  words_[first] |= from_begin;
  std::fill(&words_[first + 1], &words_[last], UINT64_MAX);
  words_[last] |= to_end;
}

void SeriesBitmap::Unite(const SeriesBitmap& other) {
  if (words_.size() < other.words_.size()) words_.resize(other.words_.size());
  for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
}

void SeriesBitmap::Intersect(const SeriesBitmap& other) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] &= other.WordAt(first_word_ + i);
}

void SeriesBitmap::Subtract(const SeriesBitmap& other) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] &= ~other.WordAt(first_word_ + i);
}

std::optional<uint32_t> SeriesBitmap::FirstAbsentIn(SeriesWindow window) const {
  for (uint64_t number = window.begin; number < window.end;) {
    const int present = std::countr_one(WordAt(number / 64) >> number % 64);
    if (present == 0) return static_cast<uint32_t>(number);
    number += present;
  }
  return std::nullopt;
}

size_t SeriesBitmap::Count() const {
  size_t count = 0;
  for (const uint64_t word : words_) count += word == 0 ? 0 : std::popcount(word);
  return count;
}

SeriesWindow SeriesBitmap::Bounds() const {
  size_t begin = 0;
  size_t end = words_.size();
  while (begin < end && words_[begin] == 0) ++begin;
  while (begin < end && words_[end - 1] == 0) --end;
  return {(first_word_ + begin) * 64, (first_word_ + end) * 64};
}

}  // namespace millrace::block
