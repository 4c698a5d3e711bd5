#include "rules/mending/unheard.h"

#include <set>

#include "db/read/read_view.h"
#include "rules/plan/steps.h"

namespace millrace::rules {
namespace {

std::shared_ptr<const db::ReadView> ViewOf(const db::Db& db) {
  return std::static_pointer_cast<const db::ReadView>(db.Pin());
}

void AddLaterDeletes(const std::string& saved, const db::Manifest& manifest,
                     std::vector<PastDelete>& out) {
  if (saved.empty()) return;
  const uint64_t heard = ByteReader(saved).Varint();
  uint64_t found = 0;
  for (const db::Tombstone& tombstone : manifest.tombstones) {
    if (tombstone.id <= heard) continue;
    const storage::DeletePredicate& deletion = *tombstone.deletion;
    if (deletion.range.max >= manifest.size_cutoff)
      out.push_back({deletion.any_of, deletion.range});
    ++found;
  }
  // A tombstone goes once its samples have, and then nothing says what it took.
  if (heard + found < manifest.last_tombstone) out.push_back({.selectors = {Selector()}});
}

void AddLostFiles(const std::string& saved, std::span<const ServedFile> files,
                  std::vector<PastDelete>& out) {
  std::multiset<uint64_t> versions;
  for (const ServedFile& file : files) versions.insert(StableHash(file.version));
  std::set<std::string_view> metrics;
  for (ByteReader in(saved); in.ok() && !in.empty();) {
    const auto version = in.Fixed<uint64_t>();
    const std::string_view metric = in.String();
    if (versions.extract(version).empty()) metrics.insert(metric);
  }
  if (metrics.empty()) return;
  PastDelete& lost = out.emplace_back();
  for (const std::string_view metric : metrics) {
    Selector& selector = lost.selectors.emplace_back();
    if (!metric.empty())
      selector.push_back(*Matcher::Create(MatchType::kEqual, kMetricNameLabel, metric));
  }
}

}  // namespace

std::vector<PastDelete> FindUnheardDeletes(const StateFile& state, const db::Db& db,
                                           std::span<const ServedFile> files) {
  std::vector<PastDelete> found;
  AddLaterDeletes(state.Get(kDeletesKey), ViewOf(db)->version().manifest, found);
  AddLostFiles(state.Get(kServedFilesKey), files, found);
  return found;
}

void SaveDeleteCount(const db::Db& db, StateFile& state) {
  ByteBuffer out;
  PutVarint(out, ViewOf(db)->version().manifest.last_tombstone);
  state.Put(kDeletesKey, std::string(out.view()));
}

void SaveServedFiles(std::span<const ServedFile> files, StateFile& state) {
  ByteBuffer out;
  for (const ServedFile& file : files) {
    PutFixed(out, StableHash(file.version));
    PutString(out, file.metric);
  }
  state.Put(kServedFilesKey, std::string(out.view()));
}

}  // namespace millrace::rules
