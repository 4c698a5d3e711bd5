#include "base/bytes.h"

#include <numeric>
#include <set>
#include <string>

#include <gtest/gtest.h>

#include "base/crc32c.h"
#include "base/fingerprint.h"

namespace millrace::inline base {
namespace {

TEST(Varints, RoundTripAtEveryWidth) {
  for (int bit = 0; bit < 64; ++bit) {
    for (const uint64_t value : {uint64_t{1} << bit, (uint64_t{2} << bit) - 1, uint64_t{0}}) {
      ByteBuffer out;
      PutVarint(out, value);
      EXPECT_EQ(out.size(), VarintSize(value));
      const char* trusted = out.data();
      EXPECT_EQ(LoadTrustedVarint(trusted), value);
      PutSigned(out, static_cast<int64_t>(value));
      ByteReader reader(out.view());
      EXPECT_EQ(reader.Varint(), value);
      EXPECT_EQ(reader.Signed(), static_cast<int64_t>(value));
      EXPECT_TRUE(reader.ok() && reader.empty());
    }
  }
}

TEST(ByteReader, FailsOnInputCutAnywhere) {
  ByteBuffer out;
  PutFixed<uint32_t>(out, 7);
  PutString(out, std::string(200, 's'));
  PutVarint(out, UINT64_MAX);
  for (size_t size = 0; size <= out.size(); ++size) {
    ByteReader reader(out.view().substr(0, size));
    reader.Fixed<uint32_t>();
    reader.String();
    EXPECT_EQ(reader.Varint(), size == out.size() ? UINT64_MAX : 0);
    EXPECT_EQ(reader.ok(), size == out.size());
  }
}

TEST(ByteReader, RefusesACountThatTheInputCannotHold) {
  EXPECT_EQ(ByteReader("\2xy").Count(), 2);
  ByteReader reader("\3xy");
  EXPECT_EQ(reader.Count(), 0);
  EXPECT_FALSE(reader.ok());
}

TEST(Buffer, KeepsItsValuesAsItGrowsAndMoves) {
  Buffer<int> buffer;
  for (int i = 0; i < 1000; ++i) buffer.push_back(i);
  buffer.resize(1002, 5);
  const Buffer<int> moved = std::move(buffer);
  EXPECT_EQ(std::accumulate(moved.begin(), moved.end(), 0), 499'500 + 10);
}

TEST(Crc32c, GivesTheKnownValues) {
  std::string rising(32, '\0');
  std::iota(rising.begin(), rising.end(), 0);
  EXPECT_EQ(Crc32c(""), 0);
  EXPECT_EQ(Crc32c("123456789"), 0xe3069283);
  EXPECT_EQ(Crc32c(std::string(32, '\0')), 0x8a9136aa);
  EXPECT_EQ(Crc32c(std::string(32, '\xff')), 0x62a8ab43);
  EXPECT_EQ(Crc32c(rising), 0x46dd794e);
}

TEST(Crc32c, ContinuesFromAnySplit) {
  std::string text(5000, '\0');
  std::iota(text.begin(), text.end(), uint8_t{3});
  const std::string_view all = text;
  for (size_t split = 0; split <= all.size(); ++split) {
    ASSERT_EQ(Crc32c(all.substr(split), Crc32c(all.substr(0, split))), Crc32c(all)) << split;
  }
}

// Each half on its own must tell the inputs apart.
class DistinctFingerprints {
 public:
  bool Add(std::string_view bytes, uint32_t domain = 0) {
    const Fingerprint print = FingerprintOf(bytes, domain);
    return halves_.insert(print.low).second && halves_.insert(print.high).second;
  }

 private:
  std::set<uint64_t> halves_;
};

TEST(Fingerprint, DependsOnLengthAndDomainButNotOnTheAddress) {
  DistinctFingerprints seen;
  for (size_t size = 0; size < 4200; ++size) {
    const std::vector<char> zeros(size);  // Exact, so that a sanitizer sees a read past the end.
    const std::string_view bytes(zeros.data(), size);
    ASSERT_TRUE(seen.Add(bytes, 0) && seen.Add(bytes, 1)) << size;
    const std::string framed = "x" + std::string(bytes) + "y";
    ASSERT_EQ(FingerprintOf({framed.data() + 1, size}, 0), FingerprintOf(bytes, 0)) << size;
  }
}

TEST(Fingerprint, DependsOnEveryBit) {
  std::vector<size_t> sizes(70);
  std::iota(sizes.begin(), sizes.end(), 1);
  sizes.insert(sizes.end(), {2048, 2049, 4065});
  for (const size_t size : sizes) {
    DistinctFingerprints seen;
    std::string bytes(size, 'a');
    seen.Add(bytes);
    for (size_t bit = 0; bit < 8 * size; ++bit) {
      bytes[bit / 8] ^= 1 << bit % 8;
      ASSERT_TRUE(seen.Add(bytes)) << "bit " << bit << " of " << size << " bytes";
      bytes[bit / 8] = 'a';
    }
  }
}

}  // namespace
}  // namespace millrace::inline base
