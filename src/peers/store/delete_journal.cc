#include "peers/store/delete_journal.h"

#include <algorithm>

#include "base/log.h"
#include "peers/store/sealed_file.h"

namespace millrace::peers {
namespace {

constexpr io::FileFormat kDeleteFormat = {"MRPD", 1};

Selector ReadDeleteSelector(ByteReader& in) {
  Selector selector;
  for (size_t count = in.Count(); count > 0 && in.ok(); --count) {
    const auto type = in.Fixed<MatchType>();
    const std::string_view name = in.String();
    const std::string_view value = in.String();
    if (type > MatchType::kNotRegex) in.Fail();
    if (!in.ok()) break;
    absl::StatusOr<Matcher> matcher = Matcher::Create(type, name, value);
    if (matcher.ok()) {
      selector.push_back(*std::move(matcher));
    } else {
      in.Fail();
    }
  }
  return selector;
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
  PutVarint(out, record.selectors.size());
  for (const Selector& selector : record.selectors) {
    PutVarint(out, selector.size());
    for (const Matcher& matcher : selector) {
      PutFixed(out, matcher.type());
      PutString(out, matcher.name());
      PutString(out, matcher.value());
    }
  }
  PutVarint(out, record.series.size());
  for (const uint64_t hash : record.series) PutFixed(out, hash);
}

DeleteRecord ReadDeleteRecord(ByteReader& in) {
  DeleteRecord record = {in.Fixed<DeleteId>(), in.Signed(), {in.Signed(), in.Signed()}};
  for (size_t count = in.Count(); count > 0 && in.ok(); --count)
    record.selectors.push_back(ReadDeleteSelector(in));
  for (size_t count = in.Count(); count > 0 && in.ok(); --count)
    record.series.push_back(in.Fixed<uint64_t>());
  if (!std::ranges::is_sorted(record.series)) in.Fail();
  return record;
}

absl::Status DeleteJournal::Load() {
  MR_TRY(io::MakeDirs(fs_, dir_));
  MR_ASSIGN(const std::vector<io::DirEntry> files, fs_.List(dir_));
  for (const io::DirEntry& file : files) {
    const std::string path = io::JoinPath(dir_, file.name);
    if (file.name.ends_with(".tmp")) {
      MR_TRY(fs_.Remove(path));
      continue;
    }
    const absl::StatusOr<std::string> contents = ReadSealed(fs_, path, kDeleteFormat);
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
  MR_TRY(WriteSealed(fs_, dir_, name, kDeleteFormat, contents.view()));
  Entry entry = {std::make_shared<DeleteRecord>(record), is_applied};
  const MutexLock lock(mutex_);
  entries_[entry.record->id] = entry;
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
