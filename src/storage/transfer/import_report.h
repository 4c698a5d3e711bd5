#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "storage/transfer/sample_ledger.h"
#include "storage/write.h"

namespace millrace::storage {

struct ImportReport {
  static constexpr size_t kMaxProblems = 100;
  // There may be much expired history. This limit leaves room in the list for other problems.
  static constexpr size_t kMaxExpiredProblems = 10;

  struct Problem {
    uint64_t place;  // A line or a row of the input, counted from 1.
    std::string message;
    bool is_expired = false;
    uint32_t file = 0;  // Its number in an ImportGroup.
  };

  // Stored, and durable.
  uint64_t floats = 0;
  uint64_t histograms = 0;
  uint64_t exemplars = 0;
  uint64_t metadata = 0;
  uint64_t dropped = 0;  // Samples in the counts above that a drop rule discarded.
  // Rows without a time or a value. They hold no sample, so they are not errors.
  uint64_t skipped = 0;
  // Samples, exemplars and unreadable lines that were left out.
  uint64_t refused = 0;
  uint64_t expired = 0;      // Those of them that are outside the retention.
  uint64_t overwritten = 0;  // Those of them that a later row replaced with another value.
  // Samples in the counts above that the store no longer holds: they expired during the import, or
  // a later row has their series and time. They are also in `refused` or `repeated`.
  uint64_t superseded = 0;
  uint64_t repeated = 0;  // The later row has the same value, or may overwrite. It is no error.
  uint64_t expired_in_ledger = 0;  // Rejected as expired, in batches that the ledger has.
  // Some of the first rejections, by ascending place.
  std::vector<Problem> problems;
  // About input that is valid, but may not be what the user meant.
  std::vector<std::string> warnings;
  // Rows that were rejected before they reached the Appender.
  Rejections unreadable;

  uint64_t held() const { return floats + histograms - dropped - superseded; }

  // `describe` gives the message, if the problem is among the first.
  void AddProblem(Problem problem, absl::FunctionRef<std::string()> describe);
  // Keeps the first few different warnings.
  void Warn(std::string warning);
  // `other` must not have counted its losses yet.
  void AddCounts(const ImportReport& other);
  // Corrects the counts, which must be those of `scope`, by what the store no longer holds.
  using NameLaterRow = absl::FunctionRef<std::string(const SampleLedger::Loss&)>;
  absl::Status CountLosses(SampleLedger& ledger, SampleLedger::Scope scope, bool allows_overwrites,
                           NameLaterRow name_later_row);
};

}  // namespace millrace::storage
