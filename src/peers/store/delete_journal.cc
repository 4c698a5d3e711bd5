#include "peers/store/delete_journal.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "db/catalog/stored_selectors.h"
#include "io/sealed_file.h"

namespace millrace::peers {
namespace {

constexpr io::FileFormat kDeleteFormat = {"MRPD", 1};

// The manifest's copy of `whole`. Its selectors lie apart from the record, since cleaning takes
// them out of the manifest while some peer may still need them.
db::PeerDelete CopyForManifest(const DeleteRecord& whole, size_t most_hashes) {
  DeleteRecord record = {.id = whole.id,
                         .time = whole.time,
                         .range = whole.range,
                         .listing = DeleteRecord::Listing::kLeftBehind};
  ByteBuffer selectors;
  if (!whole.selectors.empty()) {
    db::PutSelectors(selectors, whole.selectors);
    record.series = whole.series;
  } else if (whole.series.size() <= most_hashes) {
    record = whole;
  }
  ByteBuffer bytes;
  PutDeleteRecord(record, bytes);
  return {whole.id, std::string(bytes.view()), std::string(selectors.view())};
}

}  // namespace

bool DeleteRecord::AppliesTo(LabelsView labels) const {
  if (selectors.empty()) return std::ranges::binary_search(series, HashLabels(labels));
  return std::ranges::any_of(selectors,
                             [labels](const Selector& one) { return Matches(one, labels); });
}

void PutDeleteRecord(const DeleteRecord& record, ByteBuffer& out) {
  PutFixed(out, record.id);
  for (const Timestamp time : {record.time, record.range.min, record.range.max})
    PutSigned(out, time);
  db::PutSelectors(out, record.selectors);
  PutVarint(out, record.series.size());
  for (const uint64_t hash : record.series) PutFixed(out, hash);
  PutFixed(out, record.listing);
}

DeleteRecord ReadDeleteRecord(ByteReader& in) {
  DeleteRecord record = {in.Fixed<DeleteId>(), in.Signed(), {in.Signed(), in.Signed()}};
  record.selectors = db::ReadSelectors(in);
  for (size_t count = in.Count(); count > 0 && in.ok(); --count)
    record.series.push_back(in.Fixed<uint64_t>());
  record.listing = in.Fixed<DeleteRecord::Listing>();
  if (!std::ranges::is_sorted(record.series) || record.listing > DeleteRecord::Listing::kNeverHad)
    in.Fail();
  return record;
}

absl::Status DeleteJournal::Load(const db::PeerDeletes& applied) {
  MR_TRY(LoadFiles());
  const std::map<DeleteId, Entry> known = entries();
  for (const db::PeerDelete& one : applied) {
    if (known.contains(one.id)) continue;
    ByteReader in(one.record);
    DeleteRecord record = ReadDeleteRecord(in);
    ByteReader selectors(one.selectors);
    if (!selectors.empty()) {
      record.selectors = db::ReadSelectors(selectors);
      record.listing = DeleteRecord::Listing::kWhole;
    }
    if (in.ok() && selectors.ok()) MR_TRY(Save(record, /*is_applied=*/true));
  }
  const MutexLock lock(mutex_);
  for (auto& [id, entry] : entries_)
    entry.is_applied &= std::ranges::binary_search(applied, id, {}, &db::PeerDelete::id);
  return absl::OkStatus();
}

db::PeerDeletes DeleteJournal::Describe(size_t most_hashes) const {
  db::PeerDeletes applied;
  for (const auto& [id, entry] : entries()) {
    if (entry.is_applied) applied.push_back(CopyForManifest(*entry.record, most_hashes));
  }
  return applied;
}

absl::Status DeleteJournal::LoadFiles() {
  MR_TRY(io::MakeDirs(fs_, dir_));
  MR_ASSIGN(const std::vector<io::DirEntry> files, fs_.List(dir_));
  for (const io::DirEntry& file : files) {
    const std::string path = io::JoinPath(dir_, file.name);
    if (file.name.ends_with(".tmp")) {
      MR_TRY(fs_.Remove(path));
      continue;
    }
    const absl::StatusOr<std::string> contents = io::ReadSealed(fs_, path, kDeleteFormat);
    if (!absl::IsDataLoss(contents.status())) MR_TRY(contents.status());
    ByteReader in(contents.ok() ? std::string_view(*contents) : std::string_view());
    const bool is_applied = in.Fixed<uint8_t>() != 0;
    const auto record = std::make_shared<DeleteRecord>(ReadDeleteRecord(in));
    if (in.ok()) {
      const MutexLock lock(mutex_);
      entries_[record->id] = {record, is_applied};
    } else {
      Log(LogLevel::kError, "the record of a delete is damaged, and is dropped", {{"path", path}});
      MR_TRY(fs_.Remove(path));
    }
  }
  return fs_.SyncDir(dir_);  // The process that wrote a file may have been killed before this.
}

absl::Status DeleteJournal::Save(const DeleteRecord& record, bool is_applied) {
  ByteBuffer contents;
  PutFixed<uint8_t>(contents, is_applied);
  PutDeleteRecord(record, contents);
  const std::string name = Cat(absl::Hex(record.id, absl::kZeroPad16));
  MR_TRY(io::WriteSealed(fs_, dir_, name, kDeleteFormat, contents.view()));
  Entry entry = {std::make_shared<DeleteRecord>(record), is_applied};
  const MutexLock lock(mutex_);
  entries_[entry.record->id] = entry;
  ++changes_;
  return absl::OkStatus();
}

std::map<DeleteId, DeleteJournal::Entry> DeleteJournal::entries() const {
  const MutexLock lock(mutex_);
  return entries_;
}

std::vector<DeleteId> DeleteJournal::AppliedIds() const {
  std::vector<DeleteId> ids;
  const MutexLock lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (entry.is_applied) ids.push_back(id);
  }
  return ids;
}

size_t DeleteJournal::CountUnconfirmed() const {
  const MutexLock lock(mutex_);
  return std::ranges::count_if(
      entries_, [](const auto& entry) { return !entry.second.record->selectors.empty(); });
}

Digest DigestOfIds(std::span<const DeleteId> ids) {
  Digest sum = 0;
  for (const DeleteId id : ids) sum += MixBits(id);
  return sum;
}

}  // namespace millrace::peers
