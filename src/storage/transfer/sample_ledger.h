#pragma once

// Finds out, at the end of an import, which of its samples the store does not hold: those that a
// later row overwrote, and those that retention has taken since they were accepted.
//
// Each row is logged to a Spool, in about 8 bytes. A row can only overwrite another if its time
// lies among the earlier times of its series, so for input in time order, forwards or backwards,
// the log is never read. Otherwise the rows in doubt are spread by hash over parts that fit in
// memory.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "storage/transfer/spool.h"
#include "storage/write.h"

namespace millrace::storage {

// Both are empty if the store keeps everything.
struct LedgerRetention {
  // How long a series is kept. 0 is forever.
  std::function<int64_t(LabelsView labels)> keep_ms;
  // Asked at the end: where the retention by size ends, and the time that age counts from.
  std::function<TimeRange()> held;
};

class SampleLedger {
 public:
  struct Loss {
    enum class Kind : uint8_t { kExpired, kRepeated, kOverwritten };

    Kind kind;
    Timestamp time;
    uint64_t place;
    uint64_t later_place = 0;  // Of the row that has the same series and time.
  };
  using Visit = absl::FunctionRef<void(const Loss&)>;

  static constexpr size_t kPartRows = 1 << 18;

  explicit SampleLedger(const std::string& spool_dir, LedgerRetention retention = {},
                        size_t part_rows = kPartRows)
      : spool_dir_(spool_dir),
        retention_(std::move(retention)),
        part_rows_(part_rows),
        log_(spool_dir) {}

  // `series` has the keys and labels that `rows` refer to, and `places` a number for each row.
  absl::Status Add(const WriteBatch& series, const SampleRows& rows,
                   std::span<const uint64_t> places);
  // Reports each lost row once, in no particular order.
  absl::Status Audit(Visit visit);

 private:
  struct Row {
    uint64_t series;
    Timestamp time;
    uint64_t place;
    uint32_t value_hash;
  };
  struct Extent {
    uint64_t offset;
    size_t size;
  };
  struct SeriesTimes {
    TimeRange all = TimeRange::Empty();
    TimeRange in_doubt = TimeRange::Empty();
  };
  class Parts;

  // Beyond this many, every row of a further series is in doubt.
  static constexpr size_t kMaxKnownSeries = 200'000;

  uint64_t SeriesKey(const Fingerprint& key_as_sent);
  void NoteTimes(const SampleRows& rows);
  // Gives the rows that are in doubt to `in_doubt`, unless they have expired.
  absl::Status Scan(Visit expired, absl::FunctionRef<absl::Status(const Row&)> in_doubt) const;
  Timestamp Cutoff(int64_t keep_ms) const;

  const std::string spool_dir_;
  const LedgerRetention retention_;
  const size_t part_rows_;
  Spool log_;
  std::vector<Extent> batches_;
  absl::flat_hash_map<uint64_t, SeriesTimes> known_;
  bool has_doubt_ = false;
  Timestamp earliest_ = kMaxTime;
  int64_t shortest_keep_ms_ = 0;
  TimeRange held_;

  // Scratch for one batch.
  std::vector<LabelView> labels_;
  ByteBuffer packed_;
  Buffer<uint64_t> keys_;
  ByteBuffer encoded_;
};

}  // namespace millrace::storage
