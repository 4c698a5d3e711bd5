#include "shipping/membership.h"

#include "base/text.h"
#include "db/catalog/store_follower.h"
#include "io/sealed_file.h"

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
  const absl::StatusOr<std::string> body = io::ReadSealed(fs, path, kMembershipFormat);
  if (absl::IsNotFound(body.status())) return Membership();
  if (!absl::IsDataLoss(body.status())) MR_TRY(body.status());

  ByteReader in(body.ok() ? std::string_view(*body) : std::string_view());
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
  return io::WriteSealed(fs, dir, db::kBucketStateName, kMembershipFormat, body.view());
}

}  // namespace millrace::shipping
