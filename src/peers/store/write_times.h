#pragma once

// Knows when each sample was written, which decides conflicts, and what a delete spares.
//
// A live sample counts as written at its own timestamp, and nothing is recorded for it. Any other
// gets a record in a second database: under the same labels and timestamp, the time of the write is
// the value. A run of those compresses to almost nothing. With the clock at 1000 s:
//
//   a sample at    998 s          live
//                  998 s again    recorded: a correction
//                  700 s          recorded: late
//                 1005 s          recorded: early

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "db/db.h"
#include "peers/options.h"
#include "peers/store/recent_samples.h"
#include "peers/store/series_data.h"

namespace millrace::peers {

// Thread-safe.
class WriteTimes {
 public:
  // Recorded for a value that any other must win against.
  static constexpr Timestamp kLongAgo = kMinTime;

  // Keeps its database in `dir`, and starts afresh if that is damaged. `main` has the options of
  // the database whose writes it times.
  static absl::StatusOr<std::unique_ptr<WriteTimes>> Open(const db::DbEnvironment& environment,
                                                          const std::string& dir,
                                                          const db::DbOptions& main,
                                                          const PeerOptions& options);
  WriteTimes(const Clock& clock, std::unique_ptr<db::Db> records, const PeerOptions& options)
      : clock_(clock),
        records_(std::move(records)),
        fault_(options.fault),
        recent_(options.recent_series) {}

  // The time of a write or a delete that happens now. It is later than all that was witnessed, so
  // that a small difference of clocks cannot turn cause and effect around.
  Timestamp Now() const;
  void Witness(Timestamp written);
  // From now on no sample up to `time` counts as live, since it may replace another, or follow a
  // delete.
  void EndLiveSamplesAt(Timestamp time);

  // Records a client's write, which `times` covers. `done` is as for Appender::Write().
  void Record(const storage::WriteBatch& batch, TimeRange times, storage::Appender::Done done);

  db::Db& records() { return *records_; }

 private:
  const Clock& clock_;
  const std::unique_ptr<db::Db> records_;
  const PlantedFault fault_;
  RecentSamples recent_;
  std::atomic<Timestamp> witnessed_ = kMinTime;
  std::atomic<Timestamp> live_after_ = kMinTime;
};

// The records of one series.
class SeriesWriteTimes {
 public:
  // Reads the series that `records` is at. A record from the future was made under a wrong clock,
  // and is left out.
  absl::Status Read(storage::SeriesIterator& records, int64_t now_ms);
  void Clear();

  // These also answer for a sample or an exemplar that is not stored.
  Timestamp OfSample(Timestamp time) const;
  Timestamp OfExemplar(const Exemplar& exemplar) const;

  // Calls visit(time, written) for each record.
  void ForEach(absl::FunctionRef<void(Timestamp, Timestamp)> visit) const;

 private:
  std::vector<Timestamp> times_;
  std::vector<Timestamp> written_;
  std::vector<Exemplar> exemplars_;  // One may have several, and the latest counts.
};

// A time as the value of a record.
inline FloatBits AsRecord(Timestamp written) { return ToBits(static_cast<double>(written)); }

}  // namespace millrace::peers
