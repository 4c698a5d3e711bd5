#include "rules/state_file.h"

#include <algorithm>
#include <optional>

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/log.h"
#include "db/tools/loss_mark.h"
#include "io/files.h"

namespace millrace::rules {
namespace {

constexpr io::FileFormat kStateFormat = {"MRRU", 1};
constexpr std::string_view kRecordMark = "\xffREC";
constexpr uint64_t kSlackBytes = 256 << 10;

void PutRecord(std::string_view key, std::string_view value, uint64_t synced_size,
               ByteBuffer& out) {
  out.append(kRecordMark);
  const size_t start = out.size();
  PutString(out, key);
  PutString(out, value);
  PutVarint(out, synced_size);
  PutFixed(out, Crc32c(out.view().substr(start)));
}

struct StateRecord {
  std::string_view key;
  std::string_view value;
  uint64_t synced_size;  // Of the file, when the record was written.
  size_t size;
};

// The record at the start of `bytes`, if it is whole.
std::optional<StateRecord> ReadRecord(std::string_view bytes) {
  if (!bytes.starts_with(kRecordMark)) return std::nullopt;
  const std::string_view body = bytes.substr(kRecordMark.size());
  ByteReader in(body);
  const std::string_view key = in.String();
  const std::string_view value = in.String();
  const uint64_t synced_size = in.Varint();
  if (!in.ok()) return std::nullopt;
  const uint32_t checksum = Crc32c(body.substr(0, body.size() - in.remaining()));
  if (in.Fixed<uint32_t>() != checksum || !in.ok()) return std::nullopt;
  return StateRecord{key, value, synced_size, bytes.size() - in.remaining()};
}

}  // namespace

StateFile::StateFile(io::FileSystem& fs, std::string dir, MetricRegistry* registry)
    : fs_(fs),
      dir_(std::move(dir)),
      failures_(registry, {"millrace_rule_state_failures_total",
                           "Failed writes of the state of alerts and recording rules."}) {}

absl::StatusOr<bool> StateFile::Load() {
  const std::string path = io::JoinPath(dir_, db::kRuleStateName);
  const absl::StatusOr<std::string> contents = io::ReadFile(fs_, path);
  if (absl::IsNotFound(contents.status())) return true;
  MR_TRY(contents.status());
  const absl::Status header = kStateFormat.CheckHeader(*contents, path);
  if (absl::IsDataLoss(header)) return false;
  MR_TRY(header);

  // A crash can tear any record that was not synced.
  bool is_whole = true;
  size_t first_broken = SIZE_MAX;
  const MutexLock lock(mutex_);
  for (size_t at = io::FileFormat::kHeaderBytes; at < contents->size();) {
    const std::optional<StateRecord> record = ReadRecord(std::string_view(*contents).substr(at));
    if (!record) {
      first_broken = std::min(first_broken, at);
      at = contents->find(kRecordMark, at + 1);
      continue;
    }
    is_whole = is_whole && record->synced_size <= first_broken;
    at += record->size;
    values_[std::string(record->key)] = record->value;
  }
  std::erase_if(values_, [](const auto& entry) { return entry.second.empty(); });
  return is_whole;
}

std::string StateFile::Get(const std::string& key) const {
  const MutexLock lock(mutex_);
  const auto found = values_.find(key);
  return found != values_.end() ? found->second : "";
}

void StateFile::Put(const std::string& key, std::string value) {
  const MutexLock lock(mutex_);
  if (value.empty()) {
    if (values_.erase(key) > 0) unsaved_.insert(key);
  } else if (std::string& saved = values_[key]; saved != value) {
    saved = std::move(value);
    unsaved_.insert(key);
  }
}

void StateFile::KeepOnly(absl::FunctionRef<bool(const std::string&)> is_wanted) {
  const MutexLock lock(mutex_);
  for (auto entry = values_.begin(); entry != values_.end();) {
    if (is_wanted(entry->first)) {
      ++entry;
    } else {
      unsaved_.insert(entry->first);
      entry = values_.erase(entry);
    }
  }
}

absl::Status StateFile::Compact() {
  {
    const MutexLock lock(file_mutex_);
    must_replace_ = file_ != nullptr;
  }
  return Sync();
}

absl::Status StateFile::Write(bool syncs) {
  const MutexLock lock(file_mutex_);
  absl::Status status = TryToWrite(syncs);
  if (!status.ok()) {
    file_.reset();
    failures_.Add();
    if (!has_failed_) Log(LogLevel::kError, "cannot save the state of rules", {{"err", status}});
  }
  has_failed_ = !status.ok();
  return status;
}

absl::Status StateFile::TryToWrite(bool syncs) {
  const bool replaces = std::exchange(must_replace_, false) || file_ == nullptr ||
                        size_ > 2 * compact_size_ + kSlackBytes;
  ByteBuffer bytes;
  {
    const MutexLock lock(mutex_);
    if (file_ == nullptr && unsaved_.empty() && !has_failed_) return absl::OkStatus();
    if (replaces) {
      kStateFormat.PutHeader(bytes);
      for (const auto& [key, value] : values_) PutRecord(key, value, bytes.size(), bytes);
    } else {
      for (const std::string& key : unsaved_) {
        const auto found = values_.find(key);
        PutRecord(key, found != values_.end() ? found->second : std::string_view(), synced_size_,
                  bytes);
      }
    }
    unsaved_.clear();
  }
  if (replaces) {
    MR_TRY(io::ReplaceFile(fs_, dir_, db::kRuleStateName, bytes.view()));
    MR_ASSIGN(file_, fs_.OpenForWriting(io::JoinPath(dir_, db::kRuleStateName)));
    size_ = synced_size_ = compact_size_ = bytes.size();
  } else if (!bytes.empty()) {
    MR_TRY(file_->Write(size_, bytes.view()));
    size_ += bytes.size();
  }
  if (!syncs || synced_size_ == size_) return absl::OkStatus();
  MR_TRY(file_->Sync());
  synced_size_ = size_;
  return absl::OkStatus();
}

}  // namespace millrace::rules
