#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "storage/read.h"

namespace millrace::shipping {

// The value of each series at each time. A series has only a name.
using Samples = std::map<std::pair<std::string, Timestamp>, FloatBits>;

absl::StatusOr<Samples> ReadSamples(const storage::Queryable& source);

// Every state that any copy of a store has been in. It is a tree, since a successor may go on from
// a state that was not its predecessor's last. State 0 is the empty store.
class Lineage {
 public:
  using State = size_t;

  State Add(State parent, int64_t time_ms, const std::function<void(Samples&)>& change);
  const Samples& samples(State state) const { return states_[state].samples; }

  bool Descends(State state, State ancestor) const;
  // The last one on the way to `state` that came before `time_ms`.
  State LastBefore(State state, int64_t time_ms) const;
  // The newest state with these samples that descends from `least`, and leads to `most` if that is
  // given.
  std::optional<State> Find(const Samples& found, State least,
                            std::optional<State> most = {}) const;

 private:
  struct Node {
    State parent = 0;
    int64_t time_ms = 0;
    Samples samples;
  };
  std::vector<Node> states_ = {Node()};
};

}  // namespace millrace::shipping
