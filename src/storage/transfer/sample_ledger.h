#pragma once

// Finds out, at the end of an import, which of its samples the store does not hold: those that a
// later row overwrote, and those that retention has taken since they were accepted.
//
// Each row is logged to a Spool, in about 8 bytes. A row can only overwrite another if its time
// lies among the earlier times of its series, so for input in time order, forwards or backwards,
// the log is never read. Otherwise the rows in doubt are spread by hash over parts that fit in
// memory. The tables are as large as the memory budget lets them be: smaller ones only cost time.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "base/memory_budget.h"
#include "storage/transfer/sample_ages.h"
#include "storage/transfer/spool.h"
#include "storage/write.h"

namespace millrace::storage {

class SampleLedger {
 public:
  struct Loss {
    enum class Kind : uint8_t { kExpired, kRepeated, kOverwritten };

    Kind kind;
    Timestamp time;
    uint64_t place;
    uint32_t file;
    // Of the row that has the same series and time.
    uint64_t later_place = 0;
    uint32_t later_file = 0;
  };
  enum class Scope : uint8_t { kLastFile, kAllFiles };
  using Visit = absl::FunctionRef<void(const Loss&)>;

  static constexpr size_t kPartRows = 1 << 18;

  // `memory` must outlive it. Null means no limit.
  explicit SampleLedger(const std::string& spool_dir, MemoryBudget* memory = nullptr,
                        size_t part_rows = kPartRows)
      : spool_dir_(spool_dir),
        memory_(memory),
        part_rows_(part_rows),
        log_(spool_dir),
        reservation_(memory) {}

  void set_retention(ImportRetention retention) { retention_ = std::move(retention); }
  // Files are numbered from 0.
  void NextFile() {
    ++file_;
    first_batch_of_file_ = batches_.size();
  }

  // `series` has the keys and labels that `rows` refer to, and `places` a number for each row.
  absl::Status Add(const WriteBatch& series, const SampleRows& rows,
                   std::span<const uint64_t> places);
  // Reports each lost row once, in no particular order.
  absl::Status Audit(Scope scope, Visit visit);

 private:
  struct Row {
    uint64_t series;
    Timestamp time;
    uint64_t place;
    uint32_t value_hash;
    uint32_t file;
  };
  struct Extent {
    uint64_t offset;
    size_t size;
    uint32_t file;
  };
  struct SeriesTimes {
    TimeRange all = TimeRange::Empty();
    TimeRange in_doubt = TimeRange::Empty();
  };
  class Parts;

  // Whether that much more leaves half of the budget to writes, which share it.
  bool CanSpare(size_t bytes) const;
  bool HasRoomForSeries();
  uint64_t SeriesKey(const Fingerprint& key_as_sent);
  void NoteTimes(const SampleRows& rows);
  // Gives the rows that are in doubt to `in_doubt`, unless they have expired.
  absl::Status Scan(Scope scope, Visit expired,
                    absl::FunctionRef<absl::Status(const Row&)> in_doubt) const;

  const std::string spool_dir_;
  MemoryBudget* const memory_;
  const size_t part_rows_;
  Spool log_;
  ImportRetention retention_;
  std::vector<Extent> batches_;
  uint32_t file_ = 0;
  size_t first_batch_of_file_ = 0;
  // Every row of any other series is in doubt. So once one is left out, none may be added.
  absl::flat_hash_map<uint64_t, SeriesTimes> known_;
  MemoryReservation reservation_;  // For `known_`.
  bool is_known_closed_ = false;
  bool has_doubt_ = false;
  TimeRange times_ = TimeRange::Empty();
  int64_t shortest_keep_ms_ = 0;
  TimeRange held_;

  // Scratch for one batch.
  std::vector<LabelView> labels_;
  ByteBuffer packed_;
  Buffer<uint64_t> keys_;
  ByteBuffer encoded_;
};

}  // namespace millrace::storage
