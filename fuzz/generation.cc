// A generation of a backup, without the checksum at its end.

#include "backup/generation.h"

#include "base/bytes.h"
#include "base/crc32c.h"
#include "fuzz/require.h"
#include "fuzz/target.h"

namespace millrace {
namespace {

// A restore makes a file of each name.
void RequirePlainFileName(std::string_view name) {
  MR_CHECK(!name.empty() && name.front() != '.' && name.find('/') == name.npos);
}

void FuzzGeneration(std::string_view input) {
  ByteBuffer summed;
  summed.append(input);
  PutFixed(summed, Crc32c(input));
  const auto generation = backup::Generation::Decode(summed.view(), "generation");
  if (!Succeeded(generation.status(), {kDamagedFile, kNewerFormat})) return;
  for (const auto& [name, contents] : generation->files) RequirePlainFileName(name);
  for (const auto& [name, sum] : generation->blocks) RequirePlainFileName(name);
  const std::string encoded = generation->Encode();
  RequireEqual("a generation", Require(backup::Generation::Decode(encoded, "again")).Encode(),
               encoded);
}

std::vector<std::string> GenerationSeeds() {
  const std::string encoded =
      backup::Generation{"id", "snapshot", {{"MANIFEST", "x"}}, {{"a.block", {300, 7}}}}.Encode();
  return {encoded.substr(0, encoded.size() - sizeof(uint32_t))};
}

}  // namespace

const FuzzTarget kGenerationTarget = {"generation", FuzzGeneration, GenerationSeeds};

}  // namespace millrace
