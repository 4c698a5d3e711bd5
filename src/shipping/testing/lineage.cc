#include "shipping/testing/lineage.h"

#include "storage/testing/model_store.h"

namespace millrace::shipping {

absl::StatusOr<Samples> ReadSamples(const storage::Queryable& source) {
  // Without a flag it would count as background work, which leaves a bucket alone after a fault.
  const std::atomic<bool> cancelled = false;
  MR_ASSIGN(const auto all, source.Select({}, {}, {.cancelled = &cancelled}));
  MR_ASSIGN(const storage::StoreContents contents, storage::ReadContents(*all));
  Samples samples;
  for (const auto& [labels, series] : contents) {
    const std::string name(labels.view().front().value);
    for (const auto& [time, sample] : series.samples) samples[{name, time}] = sample.value;
  }
  return samples;
}

Lineage::State Lineage::Add(State parent, int64_t time_ms,
                            const std::function<void(Samples&)>& change) {
  Samples changed = samples(parent);
  change(changed);
  states_.push_back({parent, time_ms, std::move(changed)});
  return states_.size() - 1;
}

bool Lineage::Descends(State state, State ancestor) const {
  while (state > ancestor) state = states_[state].parent;
  return state == ancestor;
}

Lineage::State Lineage::LastBefore(State state, int64_t time_ms) const {
  while (state > 0 && states_[state].time_ms >= time_ms) state = states_[state].parent;
  return state;
}

std::optional<Lineage::State> Lineage::Find(const Samples& found, State least,
                                            std::optional<State> most) const {
  for (State state = states_.size(); state-- > least;) {
    if (Descends(state, least) && (!most || Descends(*most, state)) && samples(state) == found)
      return state;
  }
  return std::nullopt;
}

}  // namespace millrace::shipping
