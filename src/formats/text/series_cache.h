#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "base/fingerprint.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// Maps the text of a series to its number in the importer's open batch, so that each series is
// parsed once per batch.
class SeriesCache {
 public:
  explicit SeriesCache(storage::Importer& importer) : importer_(importer) {}

  std::optional<uint32_t> Find(std::string_view text) const {
    const auto found = numbers_.find(KeyOf(text));
    return found == numbers_.end() ? std::nullopt : std::optional(found->second);
  }
  // The number of the series that `text` spells, which is added with `labels` if it is new.
  uint32_t Add(std::string_view text, LabelsView labels) {
    const auto [entry, is_new] = numbers_.try_emplace(KeyOf(text));
    if (is_new) entry->second = importer_.AddSeries(labels);
    return entry->second;
  }
  // Call it before each row.
  absl::Status FlushIfFull() {
    if (!importer_.is_full()) return absl::OkStatus();
    numbers_.clear();
    return importer_.Flush();
  }

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  static Key KeyOf(std::string_view text) {
    const Fingerprint key = FingerprintOf(text, storage::kPackedLabelsKey);
    return {key.low, key.high};
  }

  storage::Importer& importer_;
  absl::flat_hash_map<Key, uint32_t> numbers_;
};

}  // namespace millrace::formats
