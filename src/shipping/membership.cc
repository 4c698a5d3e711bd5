#include "shipping/membership.h"

#include "base/crc32c.h"
#include "base/text.h"
#include "db/catalog/store_follower.h"
#include "io/files.h"

namespace millrace::shipping {
namespace {

constexpr io::FileFormat kMembershipFormat = {"MRMB", 1};

void PutWriter(ByteBuffer& out, WriterId writer) {
  PutVarint(out, writer.epoch);
  PutFixed(out, writer.tag);
}

WriterId ReadWriter(ByteReader& in) { return {in.Varint(), in.Fixed<uint64_t>()}; }

}  // namespace

absl::StatusOr<Membership> LoadMembership(io::FileSystem& fs, std::string_view dir) {
  const std::string path = io::JoinPath(dir, db::kBucketStateName);
  const absl::StatusOr<std::string> file = io::ReadFile(fs, path);
  if (absl::IsNotFound(file.status())) return Membership();
  MR_TRY(file.status());
  const absl::Status header = kMembershipFormat.CheckHeader(*file, path);
  if (absl::IsFailedPrecondition(header)) return header;

  ByteReader in(*file);
  in.Bytes(io::FileFormat::kHeaderBytes);
  if (const auto sum = in.Fixed<uint32_t>(); !header.ok() || sum != Crc32c(in.rest())) in.Fail();
  Membership membership = {ReadWriter(in), in.Varint(), std::vector<WriterId>(in.Count())};
  for (WriterId& claim : membership.claims) claim = ReadWriter(in);
  membership.is_downloading = in.Varint() != 0;
  membership.is_replaced = in.Varint() != 0;
  if (!in.empty())
    membership.confirmed = ShippedPoint{ReadEntryId(in), ReadPoint(in), std::string(in.String())};
  if (in.ok()) return membership;
  return absl::DataLossError(
      Cat(path, " is damaged. Start on an empty directory, which continues the bucket's store"));
}

absl::Status SaveMembership(io::FileSystem& fs, std::string_view dir,
                            const Membership& membership) {
  ByteBuffer body;
  PutWriter(body, membership.writer);
  PutVarint(body, membership.last_number);
  PutVarint(body, membership.claims.size());
  for (const WriterId claim : membership.claims) PutWriter(body, claim);
  PutVarint(body, membership.is_downloading ? 1 : 0);
  PutVarint(body, membership.is_replaced ? 1 : 0);
  if (const auto& confirmed = membership.confirmed) {
    PutEntryId(body, confirmed->id);
    PutPoint(body, confirmed->point);
    PutString(body, confirmed->manifest);
  }
  ByteBuffer file;
  kMembershipFormat.PutHeader(file);
  PutFixed(file, Crc32c(body.view()));
  file.append(body.view());
  return io::ReplaceFile(fs, dir, db::kBucketStateName, file.view());
}

}  // namespace millrace::shipping
