#include "shipping/log_entry.h"

#include <absl/strings/escaping.h>

#include "base/testing/status_matchers.h"

namespace millrace::shipping {
namespace {

constexpr EntryId kExampleId = {{2, 0xab}, 7, 1000, 15'000, EntryKind::kPoint};

ByteBuffer ExampleEntry() {
  const Point point = {"s",
                       {{2, 0xab}, 6, 1000, 15'000, EntryKind::kManifest},
                       {{kExampleId, 3, 4}},
                       {3, 1},
                       kExampleId,
                       5};
  RecordRun run = {{2, 9}, {3, 1}};
  run.Add(999, "r");
  return EncodeEntry(&point, &run);
}

TEST(LogEntry, ANewerIdHasAnEarlierKey) {
  EXPECT_EQ(kExampleId.Key(), "log/fffffffffd-ffffffffffffff54-fffffffff8-1000-15000.point");
  EXPECT_EQ(EntryId::Parse(kExampleId.Key()), kExampleId);
  for (const EntryId& newer : {EntryId{{2, 0xab}, 8}, EntryId{{2, 0xac}, 0}, EntryId{{3, 0}, 0}})
    EXPECT_LT(newer.Key(), kExampleId.Key());
  for (const char* key : {"log/README", "log/", "log/1-2-3-4-5.point",
                          "log/fffffffffd-ffffffffffffff54-fffffffff8-1000-15000.manifest"})
    EXPECT_EQ(EntryId::Parse(key), std::nullopt) << key;
}

// As in docs/formats/bucket.md.
TEST(LogEntry, HasTheDocumentedBytes) {
  EXPECT_EQ(absl::BytesToHexString(std::string(ExampleEntry().view())),
            "4d524c4701000000"
            "010173"
            "02ab0000000000000006d00fb0ea0103"
            "01"
            "02ab0000000000000007d00fb0ea0101"
            "0304"
            "0301"
            "02ab0000000000000007d00fb0ea0101"
            "0500"
            "02090301"
            "ce0f0172"
            "9708e0db");
}

TEST(LogEntry, EveryChangedOrMissingByteIsAnError) {
  const std::string bytes(ExampleEntry().view());
  EXPECT_EQ(Must(DecodeEntry(bytes, "entry")).run.packed.size(), 4);
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 0x10;
    EXPECT_FALSE(DecodeEntry(changed, "entry").ok()) << at;
    EXPECT_FALSE(DecodeEntry(bytes.substr(0, at), "entry").ok()) << at;
  }
}

}  // namespace
}  // namespace millrace::shipping
