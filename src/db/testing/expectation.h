#pragma once

// What a database must hold after a history of changes, in terms of sorted maps alone.

#include <functional>
#include <vector>

#include "storage/testing/model_store.h"

namespace millrace::db {

// The two differ only in what retention was free to remove.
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

// Changes in the order of the log, some of which a crash may undo.
class History {
 public:
  enum class Fate {
    kDurable,
    kUnsynced,  // An acknowledged write, which a power cut may take along with all later ones.
    kUnacknowledged,  // Cut short by a crash: whole or not at all.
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
  // Settles the fate of every change, for good.
  absl::Status MatchAfterRestart(const storage::ModelStore& found);

 private:
  Expectation settled_;
  std::vector<std::pair<Fate, Change>> changes_;  // Since `settled_`.
  Expectation live_;
  bool lost_power_ = false;
};

}  // namespace millrace::db
