#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>
#include <absl/time/time.h>

#include "base/status.h"
#include "model/time.h"

namespace millrace::storage {

// A name of the time zone database, such as Europe/Berlin, or an offset such as +02:00.
absl::StatusOr<absl::TimeZone> FindTimeZone(std::string_view name);

// Turns the clock readings of one table into UTC. A local time is given as the Timestamp that it
// would be in UTC. When clocks go back an hour comes twice, and the rows' order tells which is
// meant: the second pass begins where the times of a series, or of a sorted table, stop advancing.
class LocalTimes {
 public:
  explicit LocalTimes(absl::TimeZone zone) : zone_(zone) {}

  // Call it with the first rows, before ToUtc(). It learns whether the newest come first.
  void Learn(Timestamp local);
  // Call it for each row in turn. Rows of one series have the same `series`. OutOfRange is a time
  // that the clocks skipped, and InvalidArgument one that the order does not settle.
  absl::StatusOr<Timestamp> ToUtc(Timestamp local, uint64_t series);
  // A warning, if some series passed only once through a repeated hour. Call it at the end.
  std::optional<std::string> Doubt() const;

 private:
  // The way of some rows through one repeated hour.
  struct Passage {
    Timestamp change = kMinTime;  // When the clocks went back.
    Timestamp last = 0;
    int passes = 0;
  };

  bool IsBehind(Timestamp local, Timestamp last) const {
    return steps_forward_ < 0 ? local > last : local < last;
  }
  void FollowTable(Timestamp local, std::optional<Timestamp> change);

  const absl::TimeZone zone_;
  int64_t steps_forward_ = 0;  // Less the steps back.
  std::optional<Timestamp> last_learned_;
  Passage table_;
  bool is_table_sorted_ = true;
  bool has_plain_time_ = false;
  absl::flat_hash_map<uint64_t, Passage> series_;
  std::optional<Timestamp> unsettled_;  // A local time of an earlier passage that had one pass.
};

}  // namespace millrace::storage
