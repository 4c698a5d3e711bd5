#include "peers/store/settled_hours.h"

#include "base/bytes.h"
#include "base/text.h"
#include "io/sealed_file.h"
#include "peers/options.h"

namespace millrace::peers {
namespace {

constexpr io::FileFormat kSettledFormat = {"MRPE", 1};

}  // namespace

SettledHours::SettledHours(io::FileSystem& fs, std::string dir, std::string_view peer)
    : fs_(fs),
      dir_(std::move(dir)),
      name_(Cat("SETTLED-", absl::Hex(HashBytes(peer), absl::kZeroPad16))) {
  const auto contents = io::ReadSealed(fs, io::JoinPath(dir_, name_), kSettledFormat);
  if (!contents.ok()) return;
  ByteReader in(*contents);
  retention_ = {in.Fixed<uint64_t>(), in.Signed(), in.Signed()};
  while (in.ok() && !in.empty()) {
    const int64_t width = in.Signed();
    const int64_t group = in.Signed();
    if (width <= 0) in.Fail();
    findings_[width][group] = {{in.Fixed<Digest>(), in.Fixed<Digest>()}, Proof::kProven};
  }
  if (!in.ok()) findings_.clear();
}

void SettledHours::Begin(const Retention& retention, Hour first, bool is_steady, bool was_shaken) {
  if (retention.ages != retention_.ages || retention.size_cutoff < retention_.size_cutoff ||
      retention.reference < SaturatingAdd(retention_.reference, -kMaxClockSkewMs)) {
    is_saved_ &= findings_.empty();
    findings_.clear();
  }
  retention_ = retention;
  is_steady_ = is_steady;
  for (auto& [width, groups] : findings_) {
    groups.erase(groups.begin(), groups.lower_bound(FloorDivide(first, width)));
    if (was_shaken)
      std::erase_if(groups, [](const auto& entry) { return entry.second.proof != Proof::kProven; });
    for (auto& [group, finding] : groups) {
      if (finding.proof != Proof::kSeenAgain) continue;
      finding.proof = Proof::kProven;
      is_saved_ = false;
    }
  }
}

// What the digests say of a group, they say of the narrower ones inside it.
bool SettledHours::Covers(HourRange hours, int64_t width, Digests digests) {
  const bool is_equal = digests.first == digests.second;
  if (!is_equal) {
    const auto level = findings_.find(width);
    if (level == findings_.end()) return false;
    const auto found = level->second.find(FloorDivide(hours.min, width));
    if (found == level->second.end()) return false;
    if (found->second.digests != digests) {
      level->second.erase(found);
      return false;
    }
  }
  for (auto& [narrower, groups] : findings_) {
    if (narrower > width) break;
    const auto first = groups.lower_bound(FloorDivide(hours.min, narrower));
    const auto end = groups.upper_bound(FloorDivide(hours.max, narrower));
    for (auto at = first; at != end; ++at) {
      if (at->second.proof == Proof::kNone) at->second.proof = Proof::kSeenAgain;
    }
    if (is_equal) groups.erase(first, end);
  }
  return true;
}

void SettledHours::Add(int64_t width, int64_t group, Digests digests) {
  // A delete that the peer has yet to apply hides samples, which may be written again.
  findings_[width][group] = {digests, is_steady_ ? Proof::kNone : Proof::kImpossible};
}

absl::Status SettledHours::Save() {
  if (is_saved_) return absl::OkStatus();
  ByteBuffer out;
  PutFixed(out, retention_.ages);
  PutSigned(out, retention_.reference);
  PutSigned(out, retention_.size_cutoff);
  for (const auto& [width, groups] : findings_) {
    for (const auto& [group, finding] : groups) {
      if (finding.proof != Proof::kProven) continue;
      PutSigned(out, width);
      PutSigned(out, group);
      PutFixed(out, finding.digests.first);
      PutFixed(out, finding.digests.second);
    }
  }
  MR_TRY(io::WriteSealed(fs_, dir_, name_, kSettledFormat, out.view()));
  is_saved_ = true;
  return absl::OkStatus();
}

}  // namespace millrace::peers
