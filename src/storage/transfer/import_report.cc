#include "storage/transfer/import_report.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace millrace::storage {

// Keeps the list sorted, since the Appender's rejections arrive after the reader's rejections of
// later lines.
void ImportReport::AddProblem(Problem problem, absl::FunctionRef<std::string()> describe) {
  const auto order = [](const Problem& one) { return std::pair(one.file, one.place); };
  if (problem.is_expired &&
      std::cmp_greater_equal(std::ranges::count_if(problems, &Problem::is_expired),
                             kMaxExpiredProblems)) {
    return;
  }
  if (problems.size() == kMaxProblems) {
    if (order(problem) >= order(problems.back())) return;
    problems.pop_back();
  }
  problem.message = describe();
  const auto at = std::ranges::upper_bound(problems, order(problem), {}, order);
  problems.insert(at, std::move(problem));
}

void ImportReport::Warn(std::string warning) {
  constexpr size_t kMaxWarnings = 10;
  if (warnings.size() < kMaxWarnings && std::ranges::count(warnings, warning) == 0)
    warnings.push_back(std::move(warning));
}

void ImportReport::AddCounts(const ImportReport& other) {
  floats += other.floats;
  histograms += other.histograms;
  exemplars += other.exemplars;
  metadata += other.metadata;
  dropped += other.dropped;
  skipped += other.skipped;
  refused += other.refused;
  expired += other.expired;
  expired_in_ledger += other.expired_in_ledger;
}

// The Appender does not say which rows of a batch it rejected, so the ledger has those too. The
// expired ones are known by their count. Any others can only make `superseded` too high.
absl::Status ImportReport::CountLosses(SampleLedger& ledger, SampleLedger::Scope scope,
                                       bool allows_overwrites, NameLaterRow name_later_row) {
  using Loss = SampleLedger::Loss;
  uint64_t too_old = 0;
  Loss first_expired = {};
  MR_TRY(ledger.Audit(scope, [&](const Loss& loss) {
    if (loss.kind == Loss::Kind::kExpired) {
      if (too_old++ == 0) first_expired = loss;
      return;
    }
    if (held() == 0) return;
    ++superseded;
    if (loss.kind == Loss::Kind::kRepeated || allows_overwrites) {
      ++repeated;
      return;
    }
    ++refused;
    ++overwritten;
    // Each file's own report has listed the others.
    if (scope == SampleLedger::Scope::kAllFiles && loss.file == loss.later_file) return;
    AddProblem({.place = loss.place, .file = loss.file}, [&] {
      return Cat("overwritten by ", name_later_row(loss),
                 ", which has another value for the same series at ", FormatTime(loss.time));
    });
  }));
  too_old = std::min(too_old - std::min(too_old, expired_in_ledger), held());
  if (too_old == 0) return absl::OkStatus();
  superseded += too_old;
  refused += too_old;
  expired += too_old;
  AddProblem({.place = first_expired.place, .is_expired = true, .file = first_expired.file}, [&] {
    return Cat(FormatTime(first_expired.time),
               " is older than the retention, now that the store has newer samples "
               "(--storage.tsdb.retention.time or .size, or a rule in --config.file)");
  });
  return absl::OkStatus();
}

}  // namespace millrace::storage
