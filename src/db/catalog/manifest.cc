#include "db/catalog/manifest.h"

#include <charconv>
#include <optional>

#include <absl/strings/str_format.h>

#include "base/crc32c.h"
#include "base/text.h"
#include "base/time_text.h"
#include "db/catalog/stored_selectors.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr io::FileFormat kManifestFormat = {"MRMF", 3};

void PutRange(ByteBuffer& out, TimeRange range) {
  PutSigned(out, range.min);
  PutSigned(out, range.max);
}

int64_t ReadDuration(ByteReader& in) {
  const uint64_t ms = in.Varint();
  if (ms > INT64_MAX) in.Fail();
  return static_cast<int64_t>(ms);
}

constexpr uint64_t kHasPriority = uint64_t{1} << 63;         // In a rule's age.
constexpr uint64_t kHasFamilies = uint64_t{1} << 63;         // In a tombstone's generation.
constexpr uint64_t kHasUnknownFamilies = uint64_t{1} << 62;  // Likewise.

void PutPolicy(ByteBuffer& out, const RetentionPolicy& policy) {
  PutVarint(out, policy.keep_ms);
  PutVarint(out, policy.max_bytes);
  PutVarint(out, policy.rules.size());
  for (const RetentionRule& rule : policy.rules) {
    PutSelector(out, rule.selector);
    PutVarint(out, static_cast<uint64_t>(rule.keep_ms) | (rule.priority != 0 ? kHasPriority : 0));
    if (rule.priority != 0) PutFixed(out, rule.priority);
  }
}

RetentionPolicy ReadPolicy(ByteReader& in) {
  RetentionPolicy policy = {ReadDuration(in), in.Varint(), std::vector<RetentionRule>(in.Count())};
  for (RetentionRule& rule : policy.rules) {
    rule.selector = ReadSelector(in);
    const uint64_t age = in.Varint();
    rule.keep_ms = static_cast<int64_t>(age & ~kHasPriority);
    if ((age & kHasPriority) != 0) rule.priority = in.Fixed<uint32_t>();
  }
  return policy;
}

void PutVersion2Fields(ByteBuffer& out, const Manifest& manifest) {
  const RetentionState& retention = manifest.retention;
  PutPolicy(out, retention.policy);
  PutVarint(out, retention.previous.size());
  for (const PreviousPolicy& previous : retention.previous) {
    PutPolicy(out, previous.policy);
    PutVarint(out, previous.grace_left_ms);
  }
  PutSigned(out, retention.counted_at_ms);
  PutVarint(out, retention.started_with_end_grace ? 1 : 0);
  PutSigned(out, manifest.wal_since_ms);
  PutVarint(out, manifest.obsolete_blocks.size());
  for (const std::string& name : manifest.obsolete_blocks) PutString(out, name);
}

void ReadVersion2Fields(ByteReader& in, Manifest& manifest) {
  RetentionState& retention = manifest.retention;
  retention.policy = ReadPolicy(in);
  retention.previous.resize(in.Count());
  for (PreviousPolicy& previous : retention.previous) previous = {ReadPolicy(in), ReadDuration(in)};
  retention.counted_at_ms = in.Signed();
  retention.started_with_end_grace = in.Varint() != 0;
  manifest.wal_since_ms = in.Signed();
  manifest.obsolete_blocks.resize(in.Count());
  for (std::string& name : manifest.obsolete_blocks) name = in.String();
}

void PutVersion3Fields(ByteBuffer& out, const Manifest& manifest) {
  PutString(out, manifest.store_id);
  for (const BlockEntry& block : manifest.blocks) {
    PutVarint(out, block.format_version);
    PutRank(out, block.rank);
  }
  if (manifest.peer_deletes == nullptr) return;
  PutVarint(out, manifest.peer_deletes->size());
  for (const PeerDelete& one : *manifest.peer_deletes) {
    PutFixed(out, one.id);
    PutString(out, one.record);
    PutString(out, one.selectors);
  }
}

void ReadVersion3Fields(ByteReader& in, Manifest& manifest) {
  manifest.store_id = in.String();
  for (BlockEntry& block : manifest.blocks) {
    block.format_version = static_cast<uint32_t>(in.Varint());
    block.rank = ReadRank(in);
  }
  if (in.empty()) return;
  PeerDeletes deletes(in.Count());
  for (PeerDelete& one : deletes)
    one = {in.Fixed<uint64_t>(), std::string(in.String()), std::string(in.String())};
  if (!std::ranges::is_sorted(deletes, {}, &PeerDelete::id)) in.Fail();
  manifest.peer_deletes = std::make_shared<PeerDeletes>(std::move(deletes));
}

std::optional<Manifest> DecodeCopy(std::string_view copy) {
  if (copy.size() < io::FileFormat::kHeaderBytes + sizeof(uint32_t)) return std::nullopt;
  const std::string_view checked = copy.substr(0, copy.size() - sizeof(uint32_t));
  if (Crc32c(checked) != Load<uint32_t>(checked.end()) ||
      !kManifestFormat.CheckHeader(copy, "").ok()) {
    return std::nullopt;
  }
  ByteReader in(checked.substr(io::FileFormat::kHeaderBytes));
  Manifest manifest = {.replay_from = {in.Varint(), in.Varint()},
                       .first_generation = in.Varint(),
                       .newest_sample = in.Signed(),
                       .size_cutoff = in.Signed(),
                       .blocks_named = in.Varint(),
                       .last_tombstone = in.Varint()};
  manifest.blocks.resize(in.Count());
  for (BlockEntry& block : manifest.blocks) {
    block = {.name = std::string(in.String()),
             .stats = {{in.Signed(), in.Signed()}, in.Varint(), in.Varint(), in.Varint()},
             .flushed_ms = in.Signed(),
             .applied_tombstone_id = in.Varint(),
             .expiry_checksum = in.Fixed<uint32_t>()};
    if (block.name.find('/') != std::string::npos) in.Fail();
  }
  manifest.tombstones.resize(in.Count());
  for (Tombstone& tombstone : manifest.tombstones) {
    tombstone = {in.Varint(), in.Varint(),
                 std::make_shared<storage::DeletePredicate>(storage::DeletePredicate{
                     ReadSelectors(in), ReadSelectors(in), {in.Signed(), in.Signed()}})};
    tombstone.has_unknown_families = (tombstone.max_generation & kHasUnknownFamilies) != 0;
    tombstone.max_generation &= ~kHasUnknownFamilies;
    if ((tombstone.max_generation & kHasFamilies) == 0) continue;
    tombstone.max_generation &= ~kHasFamilies;
    tombstone.families.resize(in.Count());
    for (std::string& family : tombstone.families) family = in.String();
  }
  const auto version = Load<uint32_t>(copy.data() + kManifestFormat.magic.size());
  if (version >= 2) {
    ReadVersion2Fields(in, manifest);
  } else {
    manifest.size_cutoff = kMinTime;  // The limit that set it is unknown, and may have been raised.
  }
  if (version >= 3) {
    ReadVersion3Fields(in, manifest);
  } else {
    for (int64_t place = 0; BlockEntry & block : manifest.blocks) {
      block.format_version = 1;
      block.rank = {0, place++};
    }
  }
  if (!in.ok() || !in.empty()) return std::nullopt;
  return manifest;
}

}  // namespace

std::string BlockName(Timestamp partition_start, int64_t now_ms, uint64_t number,
                      std::string_view tag) {
  const Timestamp shown = std::clamp<Timestamp>(partition_start, 0, 8'000 * 365 * kDayMs);
  return absl::StrFormat("%s-%011x-%s%06x.block", FormatTimeAs("%Y%m%dT%H%M", shown), now_ms,
                         tag.empty() ? "" : Cat(tag, "-"), number);
}

std::optional<int64_t> TimeInBlockName(std::string_view name) {
  const size_t dash = name.find('-');
  if (dash == name.npos || !name.ends_with(kBlockSuffix)) return std::nullopt;
  int64_t time = 0;
  const auto [end, error] = std::from_chars(name.data() + dash + 1, name.end(), time, 16);
  return error == std::errc() && *end == '-' ? std::optional(time) : std::nullopt;
}

uint64_t NumberInBlockName(std::string_view name) {
  const std::string_view digits = name.substr(name.rfind('-') + 1);
  uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

std::string BlockPath(std::string_view dir, std::string_view block_name) {
  return io::JoinPath(io::JoinPath(dir, kBlocksDir), block_name);
}

void PutRank(ByteBuffer& out, const BlockRank& rank) {
  PutVarint(out, rank.size());
  for (const int64_t number : rank) PutSigned(out, number);
}

BlockRank ReadRank(ByteReader& in) {
  BlockRank rank(in.Count());
  for (int64_t& number : rank) number = in.Signed();
  if (!rank.empty()) return rank;
  in.Fail();
  return {0};
}

std::string EncodeManifest(const Manifest& manifest) {
  ByteBuffer out;
  kManifestFormat.PutHeader(out);
  PutVarint(out, manifest.replay_from.segment);
  PutVarint(out, manifest.replay_from.offset);
  PutVarint(out, manifest.first_generation);
  PutSigned(out, manifest.newest_sample);
  PutSigned(out, manifest.size_cutoff);
  PutVarint(out, manifest.blocks_named);
  PutVarint(out, manifest.last_tombstone);
  PutVarint(out, manifest.blocks.size());
  for (const BlockEntry& block : manifest.blocks) {
    PutString(out, block.name);
    PutRange(out, block.stats.range);
    PutVarint(out, block.stats.series);
    PutVarint(out, block.stats.samples);
    PutVarint(out, block.stats.bytes);
    PutSigned(out, block.flushed_ms);
    PutVarint(out, block.applied_tombstone_id);
    PutFixed(out, block.expiry_checksum);
  }
  PutVarint(out, manifest.tombstones.size());
  for (const Tombstone& tombstone : manifest.tombstones) {
    PutVarint(out, tombstone.id);
    PutVarint(out, tombstone.max_generation | (tombstone.families.empty() ? 0 : kHasFamilies) |
                       (tombstone.has_unknown_families ? kHasUnknownFamilies : 0));
    PutSelectors(out, tombstone.deletion->any_of);
    PutSelectors(out, tombstone.deletion->none_of);
    PutRange(out, tombstone.deletion->range);
    if (tombstone.families.empty()) continue;
    PutVarint(out, tombstone.families.size());
    for (const std::string& family : tombstone.families) PutString(out, family);
  }
  PutVersion2Fields(out, manifest);
  PutVersion3Fields(out, manifest);
  PutFixed(out, Crc32c(out.view()));
  // The file holds two copies. One bad byte must not call for a repair.
  return Cat(out.view(), out.view());
}

absl::StatusOr<LoadedManifest> LoadManifest(io::FileSystem& fs, std::string_view dir,
                                            std::string_view name) {
  const std::string path = io::JoinPath(dir, name);
  absl::StatusOr<std::string> read = io::ReadFile(fs, path);
  // Not NotFound, or a repair would make a store of the blocks that have arrived.
  if (absl::IsNotFound(read.status()) && fs.OpenForReading(BlockPath(dir, kRestoringName)).ok()) {
    return absl::FailedPreconditionError(
        Cat("the restore into ", dir, " is unfinished; run `millrace restore` again"));
  }
  MR_ASSIGN(const std::string file, std::move(read));
  const std::string_view first = std::string_view(file).substr(0, file.size() / 2);
  const std::string_view second = std::string_view(file).substr(first.size());
  for (const std::string_view copy : {first, second}) {
    if (std::optional<Manifest> manifest = DecodeCopy(copy)) {
      return LoadedManifest{*std::move(manifest), first != second};
    }
  }
  const absl::Status header = kManifestFormat.CheckHeader(file, path);
  if (absl::IsFailedPrecondition(header)) return header;
  return absl::DataLossError(
      Cat(path, " is damaged in both of its copies; restore a backup, or run `millrace repair ",
          dir, "`"));
}

absl::StatusOr<Manifest> DecodeManifest(std::string_view file, std::string_view name) {
  for (const std::string_view copy :
       {file.substr(0, file.size() / 2), file.substr(file.size() / 2)}) {
    if (std::optional<Manifest> manifest = DecodeCopy(copy)) return *std::move(manifest);
  }
  MR_TRY(kManifestFormat.CheckHeader(file, name));
  return absl::DataLossError(Cat(name, " is damaged in both of its copies"));
}

absl::Status SaveManifest(io::FileSystem& fs, std::string_view dir, const Manifest& manifest) {
  return io::ReplaceFile(fs, dir, kManifestName, EncodeManifest(manifest));
}

}  // namespace millrace::db
