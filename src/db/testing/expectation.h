#pragma once

// What a database must hold after a history of changes, in terms of sorted maps alone.

#include <functional>
#include <vector>

#include "storage/testing/model_store.h"

namespace millrace::db {

// Lower and upper bounds on the contents. They differ only in what retention may have removed.
struct Expectation {
  storage::ModelStore least;
  storage::ModelStore most;
  // The newest sample ever stored. A write that was lost or deleted unseen leaves it open.
  TimeRange newest = {kMinTime, kMinTime};

  void Write(const storage::ModelStore& written);
  void Delete(const storage::DeletePredicate& deletion);
  // Retention may have removed each series' data before `oldest(labels)`, and any metadata.
  void MayExpire(const std::function<Timestamp(const Labels&)>& oldest);

  // If `found` lies between the two, with the same bits, both become that. Else says what differs.
  absl::Status Match(const storage::ModelStore& found);
};

absl::StatusOr<storage::ModelStore> ReadEverything(const storage::Queryable& source);

// Changes in the order of the WAL, some of which a crash may undo.
class History {
 public:
  enum class Fate {
    kDurable,
    kUnsynced,  // An acknowledged write, which a power loss may take along with all later ones.
    kUnacknowledged,  // Interrupted by a crash: applied completely or not at all.
  };
  using Change = std::function<void(Expectation&)>;

  void Add(Fate fate, Change change);
  // No acknowledged change can be lost any more.
  void NoteSync();
  // Until the next MatchAfterRestart(), unsynced writes are in doubt.
  void NotePowerLoss() { lost_power_ = true; }

  // With every acknowledged change.
  const Expectation& live() const { return live_; }
  absl::Status MatchLive(const storage::ModelStore& found);
  // Checks `found`, and decides for good which of the changes survived.
  absl::Status MatchAfterRestart(const storage::ModelStore& found);

 private:
  Expectation settled_;
  std::vector<std::pair<Fate, Change>> changes_;  // Since `settled_`.
  Expectation live_;
  bool lost_power_ = false;
};

}  // namespace millrace::db
