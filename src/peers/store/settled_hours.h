#pragma once

#include <map>
#include <string>
#include <utility>

#include "io/file_system.h"
#include "peers/store/hours.h"
#include "peers/store/series_data.h"

namespace millrace::peers {

// The groups of hours whose digests differ from one peer's, though it has nothing to give: it lacks
// samples, or keeps them for longer. They are not looked into again while both digests stay.
//
// A write or a delete between the digests and the look may have misled it. So a finding lasts only
// until either node loses samples or restarts, unless it is proven: the same digests have been seen
// again, and neither has happened up to the comparison after that. For one thread at a time.
class SettledHours {
 public:
  using Digests = std::pair<Digest, Digest>;  // This node's, and the peer's.
  // What this node keeps.
  struct Retention {
    uint64_t ages = 0;  // See db::HashOfAges().
    Timestamp reference = kMinTime;
    Timestamp size_cutoff = kMinTime;
  };

  // Loads the proven findings from `dir`, if they are there and sound. `fs` must outlive it.
  SettledHours(io::FileSystem& fs, std::string dir, std::string_view peer);

  // Starts a comparison of the hours from `first` on. `is_steady` says that the nodes have the same
  // deletes, and `was_shaken` that one has lost samples or restarted since the last comparison.
  void Begin(const Retention& retention, Hour first, bool is_steady, bool was_shaken);
  // Whether `hours`, which lie in one group of that width, need no look.
  bool Covers(HourRange hours, int64_t width, Digests digests);
  void Add(int64_t width, int64_t group, Digests digests);
  // Writes the file, if it is out of date.
  absl::Status Save();

 private:
  enum class Proof : uint8_t { kImpossible, kNone, kSeenAgain, kProven };
  struct Finding {
    Digests digests;
    Proof proof = Proof::kNone;
  };

  io::FileSystem& fs_;
  const std::string dir_;
  const std::string name_;
  Retention retention_;
  std::map<int64_t, std::map<int64_t, Finding>> findings_;  // By width and group.
  bool is_steady_ = false;
  bool is_saved_ = true;
};

}  // namespace millrace::peers
