// Arrow IPC, as a stream or as a file.

#include "arrow/convert/export.h"
#include "arrow/convert/import.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"

namespace millrace {
namespace {

void FuzzArrow(std::string_view input) {
  const ImportOutcome outcome = RunImport(arrow::ReadArrow, input, {.metric = "m"});
  // The rest costs more than all before.
  if (HashOfInput(input) % 4 == 0)
    RequireRoundTrip(outcome.store, arrow::WriteArrowStream, arrow::ReadArrow);
}

std::vector<std::string> ArrowSeeds() {
  std::vector<std::string> seeds;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const storage::ExportWriter writer =
        seed % 4 == 0 ? arrow::WriteArrowFile : arrow::WriteArrowStream;
    seeds.push_back(Require(RunExport(writer, SeedStore(seed, 2, 2))));
  }
  return seeds;
}

}  // namespace

const FuzzTarget kArrowTarget = {"arrow", FuzzArrow, ArrowSeeds, true};

}  // namespace millrace
