#include "objstore/testing/sim_bucket.h"

namespace millrace::objstore {
namespace {

absl::Status SimulatedFault() { return absl::UnavailableError("simulated fault"); }

}  // namespace

void SimBucket::SetFaults(const SimBucketFaults& faults) {
  const MutexLock lock(mutex_);
  faults_ = faults;
}

void SimBucket::Settle() {
  const MutexLock lock(mutex_);
  ApplyDelayed(UINT64_MAX);
}

std::map<std::string, std::string> SimBucket::objects() const {
  const MutexLock lock(mutex_);
  return objects_;
}

void SimBucket::FlipByte(const std::string& key, uint64_t offset) {
  const MutexLock lock(mutex_);
  objects_.at(key).at(offset) ^= 1;
}

SimBucketCounters SimBucket::counters() const {
  const MutexLock lock(mutex_);
  return counters_;
}

SimBucket::Fate SimBucket::BeginCall() {
  ApplyDelayed(++counters_.calls);
  const double draw = std::uniform_real_distribution()(random_);
  if (draw >= faults_.fails + faults_.loses_reply + faults_.delays) return Fate::kSucceeds;
  ++counters_.faults;
  if (draw < faults_.fails) return Fate::kFails;
  return draw < faults_.fails + faults_.loses_reply ? Fate::kLosesReply : Fate::kIsDelayed;
}

void SimBucket::ApplyDelayed(uint64_t up_to_call) {
  while (!delayed_.empty() && delayed_.begin()->first <= up_to_call)
    Apply(std::move(delayed_.extract(delayed_.begin()).mapped()));
}

void SimBucket::Apply(Change change) {
  if (change.bytes) {
    objects_[change.key] = *std::move(change.bytes);
  } else {
    objects_.erase(change.key);
  }
}

absl::Status SimBucket::Submit(Change change) {
  MR_TRY(RunHook());
  const MutexLock lock(mutex_);
  const Fate fate = BeginCall();
  if (change.bytes) {
    ++counters_.puts;
    counters_.bytes_put += change.bytes->size();
  }
  if (fate == Fate::kIsDelayed) {
    delayed_.emplace(counters_.calls + 1 + random_() % faults_.max_delay_calls, std::move(change));
  } else if (fate != Fate::kFails) {
    Apply(std::move(change));
  }
  return fate == Fate::kSucceeds ? absl::OkStatus() : SimulatedFault();
}

absl::Status SimBucket::DoPut(std::string_view key, const io::ReadableFile& file,
                              const CallContext&) {
  std::string bytes(file.size(), '\0');
  MR_TRY(file.Read(0, bytes));
  return Submit({std::string(key), std::move(bytes)});
}

absl::Status SimBucket::DoDelete(std::string_view key, const CallContext&) {
  return Submit({std::string(key)});
}

absl::StatusOr<std::string> SimBucket::DoGet(std::string_view key, ByteRange range,
                                             const CallContext&) {
  MR_TRY(RunHook());
  const MutexLock lock(mutex_);
  ++counters_.gets;
  if (BeginCall() != Fate::kSucceeds) return SimulatedFault();
  const auto found = objects_.find(std::string(key));
  if (found == objects_.end()) return absl::NotFoundError("there is no such object");
  if (range.offset + range.size > found->second.size()) return EndsBefore(range);
  std::string bytes = found->second.substr(range.offset, range.size > 0 ? range.size : SIZE_MAX);
  counters_.bytes_got += bytes.size();
  return bytes;
}

absl::StatusOr<std::vector<ObjectInfo>> SimBucket::DoList(std::string_view prefix,
                                                          const CallContext& context) {
  return DoListFirst(prefix, SIZE_MAX, context);
}

absl::StatusOr<std::vector<ObjectInfo>> SimBucket::DoListFirst(std::string_view prefix,
                                                               size_t count, const CallContext&) {
  MR_TRY(RunHook());
  const MutexLock lock(mutex_);
  ++counters_.lists;
  if (BeginCall() != Fate::kSucceeds) return SimulatedFault();
  std::vector<ObjectInfo> listed;
  for (auto next = objects_.lower_bound(std::string(prefix));
       next != objects_.end() && next->first.starts_with(prefix) && listed.size() < count; ++next)
    listed.push_back({next->first, next->second.size()});
  return listed;
}

// A simulated put has no parts, so there is nothing to free.
absl::Status SimBucket::DoAbortUploads(std::string_view, const CallContext&) {
  MR_TRY(RunHook());
  const MutexLock lock(mutex_);
  return BeginCall() == Fate::kSucceeds ? absl::OkStatus() : SimulatedFault();
}

}  // namespace millrace::objstore
