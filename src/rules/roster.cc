#include "rules/roster.h"

#include <algorithm>

#include "rules/saved_time.h"

namespace millrace::rules {

Roster Roster::Decode(std::string_view bytes) {
  Roster roster;
  ByteReader in(bytes);
  for (size_t count = in.Count(); count > 0 && in.ok(); --count) {
    Entry& entry = roster.entries_.emplace_back();
    Identity& identity = entry.identity;
    identity.key = in.String();
    identity.kind = in.String();
    for (uint64_t* hash : {&identity.query, &identity.timing, &identity.file, &entry.name})
      *hash = in.Fixed<uint64_t>();
    entry.offset_ms = ReadSavedTime(in);
    entry.floor = in.Signed();
  }
  while (in.ok() && !in.empty()) {
    const auto name = in.Fixed<uint64_t>();
    roster.removed_[name] = in.Signed();
  }
  return in.ok() ? roster : Roster();
}

std::string Roster::Encode() const {
  if (entries_.empty() && removed_.empty()) return "";
  ByteBuffer out;
  PutVarint(out, entries_.size());
  for (const auto& [identity, name, offset_ms, floor] : entries_) {
    PutString(out, identity.key);
    PutString(out, identity.kind);
    for (const uint64_t hash : {identity.query, identity.timing, identity.file, name})
      PutFixed(out, hash);
    PutSigned(out, offset_ms);
    PutSigned(out, floor);
  }
  for (const auto& [name, time] : removed_) {
    PutFixed(out, name);
    PutSigned(out, time);
  }
  return std::string(out.view());
}

std::vector<Identity> Roster::identities() const {
  std::vector<Identity> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.identity);
  return all;
}

// A rule cannot have passed `now` less its offset, so no step needs to be saved as it is recorded.
void Roster::Replace(const Plan& plan, Timestamp now) {
  constexpr int64_t kRememberedMs = 365 * kDayMs;  // Far more than any offset.
  const auto reached_by = [now](const Entry& entry) {
    return std::max(entry.floor, SaturatingAdd(now, -entry.offset_ms));
  };
  const std::vector<Entry> before = std::exchange(entries_, {});
  absl::flat_hash_map<std::string, const Entry*> staying;
  for (const Entry& entry : before) {
    if (plan.Find(entry.identity.key) != nullptr) {
      staying[entry.identity.key] = &entry;
    } else {
      Timestamp& last = removed_.try_emplace(entry.name, kMinTime).first->second;
      last = std::max(last, reached_by(entry));
    }
  }
  std::erase_if(removed_, [now](const auto& one) { return one.second < now - kRememberedMs; });

  for (const Identity& identity : plan.identities()) {
    const Rule& rule = *plan.Find(identity.key);
    Entry entry = {identity, StableHash(rule.spec.name), rule.group.spec.offset_ms, kMinTime};
    Timestamp reached = kMinTime;
    if (const auto same = staying.find(identity.key); same != staying.end()) {
      entry.floor = same->second->floor;
      reached = reached_by(*same->second);
    } else if (const auto namesake = removed_.find(entry.name); namesake != removed_.end()) {
      reached = namesake->second;
    }
    if (reached > now - entry.offset_ms) entry.floor = reached;
    // A floor in the future was set before the clock went back.
    if (entry.floor > now) entry.floor = kMinTime;
    rule.state->floor = entry.floor;
    entries_.push_back(std::move(entry));
  }
}

}  // namespace millrace::rules
