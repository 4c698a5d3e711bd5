#include "rules/mending/stored_inputs.h"

#include "storage/deltas/delta_totals.h"

namespace millrace::rules {

absl::StatusOr<TimeSet> StepsWithoutSamples(std::span<const Input> inputs,
                                            const storage::Queryable& stored, TimeSet steps,
                                            const storage::ReadContext& context) {
  const storage::DeltaTotals totals(stored);
  for (const Input& input : inputs) {
    if (steps.empty()) break;
    const TimeRange read = input.is_fixed ? input.reach
                                          : TimeRange{steps.ranges().front().min + input.reach.min,
                                                      steps.ranges().back().max + input.reach.max};
    MR_ASSIGN(const auto set, totals.Select(input.selector, read, context));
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
