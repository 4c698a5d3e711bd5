#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "storage/testing/model_store.h"

namespace millrace::peers {

// Every write and delete that a simulation has sent to any node, and what may be left of them.
class Ledger {
 public:
  // A sample, or one exemplar.
  struct Key {
    Labels series;
    Timestamp time = 0;
    std::optional<Exemplar> exemplar;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  struct Event {
    size_t node = 0;
    int64_t sent_ms = 0;
    bool is_acknowledged = false;
  };

  void AddWrite(const Key& key, const storage::ModelSample& sample, Event event);
  void AddDelete(storage::DeletePredicate deletion, Event event, int64_t answered_ms);
  void CleanTombstones(size_t node);
  // That node has only what its bucket would have.
  void Restore(size_t node);
  // What that node has acknowledged so far may be lost.
  void LoseSamples(size_t node);
  void LoseDeletes(size_t node);

  // The oldest time that a node keeps of a series.
  using Cutoff = std::function<Timestamp(size_t node, const Labels& series)>;

  // Checks what `node` holds after all repairs. Returns Internal with the first thing that is
  // wrong.
  absl::Status Check(size_t node, const storage::StoreContents& held, const Cutoff& cutoff) const;

 private:
  struct Write {
    storage::ModelSample sample;
    size_t node;
    TimeRange written;  // It counts as written at some time of these.
    bool is_safe;       // A disk that has survived has acknowledged it.
    int64_t sent_ms;
    bool is_restored = false;  // Its node has lost the time of writing.
  };
  struct Deletion {
    storage::DeletePredicate predicate;
    Event event;
    bool is_safe;
    int64_t answered_ms;
    bool is_cleaned = false;
  };

  bool IsDeleted(const Key& key, Timestamp written, bool for_certain) const;
  bool MayBeDeleted(const Key& key, const Write& write) const;
  // `found` is null if the node lacks it.
  absl::Status CheckKey(const Key& key, const storage::ModelSample* found,
                        const Cutoff& cutoff) const;

  std::map<Key, std::vector<Write>> writes_;
  std::vector<Deletion> deletions_;
};

}  // namespace millrace::peers
