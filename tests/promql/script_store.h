#pragma once

#include <memory>
#include <random>

#include "db/db.h"
#include "io/testing/sim_file_system.h"
#include "script.h"

namespace millrace {

enum class StoredIn { kHead, kShuffledBlocks };

// A real database for a script to load. Throws if the database fails.
class ScriptStore {
 public:
  explicit ScriptStore(StoredIn place);

  void Load(const LoadCommand& load);
  const storage::Queryable& source() const { return *db_; }

 private:
  struct Sample {
    const Labels* labels;
    Timestamp time;
    const ScriptValue* value;
  };
  void Write(std::span<const Sample> samples);

  const StoredIn place_;
  std::mt19937_64 random_{1};
  io::SimFileSystem fs_{1};
  ManualClock clock_;
  InlineExecutor commits_;
  std::unique_ptr<db::Db> db_;
};

}  // namespace millrace
