// An entry of a bucket's log, without the checksum at its end. The same bytes are tried as a key.

#include "base/crc32c.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "shipping/log_entry.h"

namespace millrace {
namespace {

std::string EncodeAgain(const shipping::LogEntry& entry) {
  return std::string(
      shipping::EncodeEntry(entry.point ? &*entry.point : nullptr, &entry.run).view());
}

void FuzzBucketEntry(std::string_view input) {
  if (const auto id = shipping::EntryId::Parse(input)) MR_CHECK(id->Key() == input);
  ByteBuffer summed;
  summed.append(input);
  PutFixed(summed, Crc32c(input));
  const auto entry = shipping::DecodeEntry(summed.view(), "entry");
  if (!Succeeded(entry.status(), {kDamagedFile, kNewerFormat})) return;
  const auto ignore = [](int64_t, std::string_view) { return absl::OkStatus(); };
  if (!Succeeded(entry->run.ForEach(ignore), {kDamagedFile})) return;
  const std::string encoded = EncodeAgain(*entry);
  RequireEqual("an entry", EncodeAgain(Require(shipping::DecodeEntry(encoded, "again"))), encoded);
}

std::vector<std::string> BucketEntrySeeds() {
  const shipping::EntryId id = {{2, 3}, 4, 5, 6, shipping::EntryKind::kPoint};
  shipping::LogEntry entry = {shipping::Point{"store", id, {{id, 7, 8}}}};
  entry.run.Add(9, "record");
  const std::string encoded = EncodeAgain(entry);
  return {encoded.substr(0, encoded.size() - sizeof(uint32_t)), id.Key()};
}

}  // namespace

const FuzzTarget kBucketEntryTarget = {"bucket_entry", FuzzBucketEntry, BucketEntrySeeds};

}  // namespace millrace
