#include "backup/generation.h"

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include "base/crc32c.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "base/time_text.h"
#include "io/files.h"

namespace millrace::backup {
namespace {

constexpr io::FileFormat kGenerationFormat = {"MRBG", 1};

// A restore makes a file of each name, which must stay inside its folder.
bool IsFileName(std::string_view name) {
  return objstore::CheckKey(name).ok() && name.find('/') == name.npos;
}

}  // namespace

std::optional<GenerationName> GenerationName::Parse(std::string_view text) {
  // As kFileNameTimeFormat, whose %Y would take all the digits of the date.
  constexpr std::string_view kTimeFormat = "%E4Y%m%dT%H%M%E3SZ";
  std::string_view rest = text;
  GenerationName name = {ParseInt<uint64_t>(TakeUntil(rest, '-')).value_or(0),
                         ParseTimeAs(kTimeFormat, TakeUntil(rest, '-')).value_or(0)};
  if (absl::SimpleHexAtoi(ToAbsl(rest), &name.tag) && name.ToString() == text) return name;
  return std::nullopt;
}

std::string GenerationName::ToString() const {
  return absl::StrFormat("%06d-%s-%08x", number, FormatTimeAs(kFileNameTimeFormat, time_ms), tag);
}

uint64_t TotalBytes(const BlockSums& blocks) {
  uint64_t total = 0;
  for (const auto& [name, sum] : blocks) total += sum.bytes;
  return total;
}

std::string Generation::Encode() const {
  ByteBuffer out;
  kGenerationFormat.PutHeader(out);
  PutString(out, store_id);
  PutString(out, snapshot);
  PutVarint(out, files.size());
  for (const auto& [name, contents] : files) {
    PutString(out, name);
    PutString(out, contents);
  }
  PutVarint(out, blocks.size());
  for (const auto& [name, sum] : blocks) {
    PutString(out, name);
    PutVarint(out, sum.bytes);
    PutFixed(out, sum.crc32c);
  }
  PutFixed(out, Crc32c(out.view()));
  return std::string(out.view());
}

absl::StatusOr<Generation> Generation::Decode(std::string_view bytes, std::string_view path) {
  const absl::Status damaged = absl::DataLossError(Cat(path, " is damaged"));
  if (bytes.size() < io::FileFormat::kHeaderBytes + sizeof(uint32_t)) return damaged;
  const std::string_view summed = bytes.substr(0, bytes.size() - sizeof(uint32_t));
  if (Crc32c(summed) != Load<uint32_t>(summed.end())) return damaged;
  MR_TRY(kGenerationFormat.CheckHeader(summed, path));

  ByteReader in(summed.substr(io::FileFormat::kHeaderBytes));
  const auto read_name = [&] {
    const std::string_view name = in.String();
    if (!IsFileName(name)) in.Fail();
    return std::string(name);
  };
  Generation generation = {std::string(in.String()), std::string(in.String())};
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
    std::string& contents = generation.files[read_name()];
    contents = in.String();
  }
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
    BlockSum& sum = generation.blocks[read_name()];
    sum = {in.Varint(), in.Fixed<uint32_t>()};
  }
  if (!in.ok() || !in.empty()) return damaged;
  return generation;
}

absl::StatusOr<std::vector<GenerationName>> ListGenerations(objstore::Bucket& bucket,
                                                            std::string_view folder,
                                                            const objstore::CallContext& context) {
  MR_ASSIGN(const std::vector<objstore::ObjectInfo> objects, bucket.List(folder, context));
  std::vector<GenerationName> names;
  for (const objstore::ObjectInfo& object : objects) {
    if (const auto name = GenerationName::Parse(object.key.substr(folder.size())))
      names.push_back(*name);
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<Generation> LoadGeneration(objstore::Bucket& bucket, std::string_view folder,
                                          const GenerationName& name,
                                          const objstore::CallContext& context) {
  const std::string key = Cat(folder, name.ToString());
  MR_ASSIGN(const std::string bytes, bucket.Get(key, context));
  return Generation::Decode(bytes, io::JoinPath(bucket.name(), key));
}

absl::StatusOr<BlockSizes> ListBlocks(objstore::Bucket& bucket,
                                      const objstore::CallContext& context) {
  MR_ASSIGN(const std::vector<objstore::ObjectInfo> objects, bucket.List(kBlocksFolder, context));
  BlockSizes sizes;
  for (const objstore::ObjectInfo& object : objects) {
    const std::string name = object.key.substr(kBlocksFolder.size());
    if (IsFileName(name) && name.ends_with(".block")) sizes[name] = object.size;
  }
  return sizes;
}

BlockSums MissingBlocks(const BlockSums& wanted, const BlockSizes& held) {
  BlockSums missing;
  for (const auto& [name, sum] : wanted) {
    const auto found = held.find(name);
    if (found == held.end() || found->second != sum.bytes) missing.emplace(name, sum);
  }
  return missing;
}

}  // namespace millrace::backup
