#include "db/catalog/block_origin.h"

namespace millrace::db {
namespace {

void PutBlockNames(ByteBuffer& out, const std::vector<std::string>& names) {
  PutVarint(out, names.size());
  for (const std::string& name : names) PutString(out, name);
}

std::vector<std::string> ReadBlockNames(ByteReader& in) {
  std::vector<std::string> names(in.Count());
  for (std::string& name : names) name = in.String();
  return names;
}

}  // namespace

std::string EncodeOrigin(const BlockOrigin& origin) {
  ByteBuffer out;
  PutString(out, origin.store_id);
  PutRank(out, origin.rank);
  PutString(out, origin.batch);
  PutVarint(out, origin.batch_size);
  PutSigned(out, origin.flushed_ms);
  PutVarint(out, origin.applied_tombstone_id);
  PutSigned(out, origin.metadata_time);
  PutVarint(out, origin.first_generation);
  PutSigned(out, origin.newest_sample);
  PutBlockNames(out, origin.obsolete_blocks);
  PutVarint(out, origin.flushed_generation);
  PutVarint(out, origin.sealed_at.segment);
  PutVarint(out, origin.sealed_at.offset);
  PutBlockNames(out, origin.inputs);
  return std::string(out.view());
}

std::optional<BlockOrigin> DecodeOrigin(std::string_view bytes) {
  ByteReader in(bytes);
  BlockOrigin origin = {.store_id = std::string(in.String()),
                        .rank = ReadRank(in),
                        .batch = std::string(in.String()),
                        .batch_size = in.Varint(),
                        .flushed_ms = in.Signed(),
                        .applied_tombstone_id = in.Varint(),
                        .metadata_time = in.Signed(),
                        .first_generation = in.Varint(),
                        .newest_sample = in.Signed(),
                        .obsolete_blocks = ReadBlockNames(in),
                        .flushed_generation = in.Varint(),
                        .sealed_at = {in.Varint(), in.Varint()},
                        .inputs = ReadBlockNames(in)};
  if (!in.ok()) return std::nullopt;
  return origin;
}

}  // namespace millrace::db
