#include "head/time_order.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace millrace::head {

void TimeOrder::Sort() {
  rows.clear();
  std::vector<size_t> run_ends;
  for (size_t row = 1; row < times.size(); ++row) {
    if (times[row] <= times[row - 1]) run_ends.push_back(row);
  }
  if (run_ends.empty()) return;
  run_ends.push_back(times.size());

  rows.resize(times.size());
  std::iota(rows.begin(), rows.end(), 0);
  Buffer<uint32_t> merged;
  merged.resize(rows.size());
  const auto earlier = [this](uint32_t a, uint32_t b) { return times[a] < times[b]; };
  while (run_ends.size() > 1) {
    size_t start = 0;
    for (size_t run = 0; run < run_ends.size(); run += 2) {
      const size_t middle = run_ends[run];
      const size_t end = run_ends[std::min(run + 1, run_ends.size() - 1)];
      const uint32_t* const in = rows.data();
      std::merge(in + start, in + middle, in + middle, in + end, &merged[start], earlier);
      run_ends[run / 2] = start = end;
    }
    run_ends.resize((run_ends.size() + 1) / 2);
    rows.swap(merged);
  }

  Buffer<Timestamp> sorted;
  sorted.reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + 1 < rows.size() && times[rows[i + 1]] == times[rows[i]]) continue;
    rows[sorted.size()] = rows[i];
    sorted.push_back(times[rows[i]]);
  }
  rows.resize(sorted.size());
  times.swap(sorted);
}

}  // namespace millrace::head
