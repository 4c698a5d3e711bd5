#include "rules/mending/ledger.h"

#include <algorithm>

#include "rules/saved_time.h"

namespace millrace::rules {
namespace {

constexpr int64_t kClaimAheadMs = kHourMs;

}  // namespace

bool Ledger::Claim(uint64_t hash, TimeRange times) {
  TimeRange& claim = claims.try_emplace(hash, TimeRange::Empty()).first->second;
  if (!claim.empty() && claim.Covers(times)) return false;
  claim.Extend({times.min, times.max + kClaimAheadMs});
  return true;
}

bool Ledger::Claim(const Outputs& outputs, Timestamp oldest) {
  const bool has_all = std::ranges::all_of(outputs, [this](const Output& output) {
    const auto found = claims.find(output.hash);
    return found != claims.end() &&
           found->second.Covers({output.times.front(), output.times.back()});
  });
  if (has_all) return false;
  Forget(oldest);
  for (const Output& output : outputs) {
    const TimeRange times = {output.times.front(), output.times.back() + kClaimAheadMs};
    claims.try_emplace(output.hash, times).first->second.Extend(times);
  }
  return true;
}

void Ledger::Forget(Timestamp oldest) {
  absl::erase_if(claims, [oldest](const auto& claim) { return claim.second.max < oldest; });
}

std::string Ledger::Encode() const {
  ByteBuffer out;
  steps.Put(out);
  PutSigned(out, oldest_delta);
  for (const auto& [hash, times] : claims) {
    PutFixed(out, hash);
    PutSigned(out, times.min);
    PutVarint(out, times.max - times.min);
  }
  return std::string(out.view());
}

Ledger Ledger::Decode(std::string_view bytes) {
  ByteReader in(bytes);
  Ledger ledger = {TimeSet::Read(in), in.Signed()};
  while (!in.empty()) {
    TimeRange& times = ledger.claims[in.Fixed<uint64_t>()];
    times.min = ReadSavedTime(in);
    times.max = WrappingAdd(times.min, static_cast<int64_t>(in.Varint()));
    if (times.empty() || times.max > kMaxTime / 2) in.Fail();
  }
  return in.ok() ? ledger : Ledger();
}

}  // namespace millrace::rules
