#pragma once

#include <algorithm>
#include <array>
#include <span>

#include <absl/functional/function_ref.h>

#include "base/status.h"

namespace millrace::inline base {

// A std::sort that can be cancelled, because sorting millions of strings takes seconds. It runs the
// first levels of quicksort itself, and calls `keep_going` before each partition step. An error
// from that ends the sort, and leaves the items in an unspecified order.
template <typename T, typename Less>
absl::Status SortInPieces(std::span<T> items, Less less,
                          absl::FunctionRef<absl::Status()> keep_going, int cuts_left = 64) {
  constexpr size_t kPieceItems = 1 << 15;
  constexpr size_t kSampled = 15;
  while (items.size() > kPieceItems && cuts_left-- > 0) {
    MR_TRY(keep_going());
    std::array<T*, kSampled> sample;
    for (size_t i = 0; i < kSampled; ++i) sample[i] = &items[i * (items.size() / kSampled)];
    std::sort(sample.begin(), sample.end(), [&](const T* a, const T* b) { return less(*a, *b); });
    if (sample[kSampled / 2] != items.data()) std::swap(items[0], *sample[kSampled / 2]);

    const T& pivot = items[0];
    const auto below = [&](const T& item) { return less(item, pivot); };
    const auto equal = [&](const T& item) { return !less(pivot, item); };
    const auto lower_end = std::partition(items.begin() + 1, items.end(), below);
    if (lower_end == items.begin() + 1) {
      // The pivot is the minimum, so it and all items equal to it can go first and are done.
      items = {std::partition(lower_end, items.end(), equal), items.end()};
      continue;
    }
    std::swap(items[0], lower_end[-1]);
    MR_TRY(SortInPieces(std::span<T>(items.begin(), lower_end - 1), less, keep_going, cuts_left));
    items = {lower_end, items.end()};
  }
  std::sort(items.begin(), items.end(), less);
  return absl::OkStatus();
}

}  // namespace millrace::inline base
