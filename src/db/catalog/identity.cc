#include "db/catalog/identity.h"

#include <random>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/crc32c.h"
#include "base/log.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr io::FileFormat kIdentityFormat = {"MRID", 1};

std::string RandomHexDigits(size_t count) {
  std::random_device random;
  std::string digits;
  while (digits.size() < count) absl::StrAppendFormat(&digits, "%08x", random());
  return digits.substr(0, count);
}

// Lines of text, so that an operator can compare two of these.
std::string EncodeIdentity(const StoreIdentity& identity) {
  ByteBuffer header;
  kIdentityFormat.PutHeader(header);
  std::string text =
      Cat(header.view(), "\nstore ", identity.id, "\nblocks ", identity.blocks_named, "\n");
  for (const std::string& snapshot : identity.snapshots) text += Cat("snapshot ", snapshot, "\n");
  return text + absl::StrFormat("crc32c %08x\n", Crc32c(text));
}

}  // namespace

void StoreIdentity::AddSnapshot(std::string_view name, const Manifest& manifest) {
  if (snapshots.size() >= kMaxSnapshots) snapshots.erase(snapshots.begin());
  // The name is only a time, and two copies of a store may run the same schedule.
  snapshots.push_back(Cat(name, " ", RandomHexDigits(16)));
  blocks_named = std::max(blocks_named, manifest.blocks_named);
}

absl::StatusOr<StoreIdentity> LoadIdentity(io::FileSystem& fs, std::string_view dir) {
  const std::string path = io::JoinPath(dir, kIdentityName);
  MR_ASSIGN(const std::string file, io::ReadFile(fs, path));
  MR_TRY(kIdentityFormat.CheckHeader(file, path));
  StoreIdentity identity;
  for (absl::string_view line : absl::StrSplit(file, '\n')) {
    if (absl::ConsumePrefix(&line, "store ")) {
      identity.id = std::string(line);
    } else if (absl::ConsumePrefix(&line, "snapshot ")) {
      identity.snapshots.emplace_back(line);
    } else if (absl::ConsumePrefix(&line, "blocks ") &&
               !absl::SimpleAtoi(line, &identity.blocks_named)) {
      break;
    }
  }
  // This compares the checksum too.
  if (EncodeIdentity(identity) != file) return absl::DataLossError(Cat(path, " is damaged"));
  return identity;
}

absl::Status SaveIdentity(io::FileSystem& fs, std::string_view dir, const StoreIdentity& identity) {
  return io::ReplaceFile(fs, dir, kIdentityName, EncodeIdentity(identity));
}

absl::StatusOr<StoreIdentity> OpenIdentity(io::FileSystem& fs, std::string_view dir,
                                           const Manifest& manifest, bool is_new_store) {
  absl::StatusOr<StoreIdentity> found = LoadIdentity(fs, dir);
  if (found.ok() && !is_new_store && found->blocks_named <= manifest.blocks_named) return found;
  if (!found.ok() && !IsDamage(found.status())) return found;
  if (!absl::IsNotFound(found.status())) {
    Log(LogLevel::kWarn, "the store gets a new identity, and will not replace earlier backups",
        {{"path", io::JoinPath(dir, kIdentityName)},
         {"cause", found.ok() ? "the file is left from other data" : "the file is damaged"}});
    // Remove the old file first, so that it does not survive if the save fails on a full disk.
    MR_TRY(fs.Remove(io::JoinPath(dir, kIdentityName)));
    MR_TRY(fs.SyncDir(dir));
  }
  StoreIdentity made = {.id = RandomHexDigits(32)};
  const absl::Status saved = SaveIdentity(fs, dir, made);
  if (!absl::IsResourceExhausted(saved)) MR_TRY(saved);
  return made;
}

absl::Status ForgetSnapshots(io::FileSystem& fs, std::string_view dir) {
  absl::StatusOr<StoreIdentity> identity = LoadIdentity(fs, dir);
  if (!identity.ok()) return IsDamage(identity.status()) ? absl::OkStatus() : identity.status();
  identity->snapshots.clear();
  return SaveIdentity(fs, dir, *identity);
}

}  // namespace millrace::db
