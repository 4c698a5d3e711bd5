#include "rules/mending/stored_inputs.h"

#include "rules/mending/reach.h"
#include "storage/deltas/delta_totals.h"

namespace millrace::rules {

absl::StatusOr<TimeSet> StepsWithoutSamples(std::span<const Input> inputs,
                                            std::span<const std::string> replica_labels,
                                            const storage::Queryable& stored, TimeSet steps,
                                            const storage::ReadContext& context) {
  const storage::DeltaTotals totals(stored);
  for (const Input& input : inputs) {
    if (steps.empty()) break;
    const TimeRange read =
        input.TimesReadBy({steps.ranges().front().min, steps.ranges().back().max});
    const Selector series = WithoutReplicaMatchers(input.selector, replica_labels);
    MR_ASSIGN(const auto set, totals.Select(series, read, context));
    const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
    for (size_t i = 0; i < set->size() && !steps.empty(); ++i) {
      MR_TRY(iter->Seek(i));
      while (!steps.empty()) {
        MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
        if (batch.empty()) break;
        TimeSet reading;
        for (const Timestamp time : batch.times) reading.Add(input.StepsReading({time, time}));
        for (const TimeRange times : reading.ranges()) steps.Remove(times);
      }
    }
  }
  return steps;
}

}  // namespace millrace::rules
