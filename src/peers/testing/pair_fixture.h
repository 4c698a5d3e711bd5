#pragma once

#include <algorithm>
#include <random>

#include "base/testing/status_matchers.h"
#include "io/files.h"
#include "peers/testing/cluster.h"

namespace millrace::peers {

using db::Points;

// Two nodes, which the test starts.
class Pair : public ::testing::Test {
 protected:
  static constexpr Timestamp kOld = db::TestDb::kStart - 300 * kDayMs;

  db::TestDb& a() { return cluster[0].db; }
  db::TestDb& b() { return cluster[1].db; }
  PeerStatus SeenBy(size_t node) { return cluster[node].node->status().peers.at(0); }
  void Cut() { cluster.cut = {{0, 1}, {1, 0}}; }
  void Heal() {
    cluster.cut.clear();
    ASSERT_OK(cluster.Settle());
  }
  void Delete(db::TestDb& db, std::string_view selector, TimeRange range = {}) {
    cluster.Advance(10);
    ASSERT_OK(db->Delete({SelectorOf(selector)}, range));
    cluster.Advance(10);
  }
  // Random values, which take a page of a block for each few thousand.
  Points Noise(Timestamp first, int count, int64_t step_ms) {
    Points points;
    for (int i = 0; i < count; ++i)
      points.emplace_back(first + i * step_ms, static_cast<double>(random() >> 11));
    return points;
  }
  static bool HoldsText(db::TestDb& db, const std::string& dir, std::string_view text) {
    return std::ranges::any_of(Must(db.fs.List(dir)), [&](const io::DirEntry& entry) {
      const std::string path = io::JoinPath(dir, entry.name);
      return entry.is_dir ? HoldsText(db, path, text)
                          : Must(io::ReadFile(db.fs, path)).find(text) != std::string::npos;
    });
  }

  std::mt19937_64 random{1};
  TestCluster cluster{2};
};

}  // namespace millrace::peers
