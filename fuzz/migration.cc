// What a move from another store reads.
//
// prom_wal: if the first byte is odd, the rest is a segment of Prometheus's WAL. Otherwise each
// part of the rest is a record, which gets its header here. The second byte has their flags.
// victoria_export: VictoriaMetrics's native export if the first byte is zero, and else its JSON
// lines. saved_queries: a dashboard or a rule file.

#include "base/crc32c.h"
#include "base/text.h"
#include "formats/chunks/piece_framer.h"
#include "formats/queries/query_file.h"
#include "formats/tsdb/prom_files.h"
#include "formats/tsdb/prom_wal_replay.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "io/testing/sim_file_system.h"

namespace millrace {
namespace {

// The pieces that `fill` gives a framer must import, with every sample inside `range`.
void RequirePiecesImport(TimeRange range, absl::FunctionRef<void(formats::PieceFramer&)> fill) {
  StringSink pieces;
  const auto emit = [&](std::string_view frames, uint64_t) { return pieces.Write(frames); };
  formats::PieceFramer framer({}, range, /*piece_samples=*/7, emit);
  fill(framer);
  const ImportOutcome outcome = RunImport(formats::ImportPromFrames, pieces.bytes(), {});
  Succeeded(outcome.status, {kOverLimit});
  MR_CHECK(outcome.store.contents.empty() || range.Covers(outcome.store.SampleRange()));
}

std::string WalSegmentOfParts(std::string_view input) {
  const uint8_t flags = TakeByte(input) & 0x18;
  ByteBuffer segment;
  for (const std::string_view record : SplitParts(input)) {
    PutFixed<uint8_t>(segment, flags | 1);
    PutFixed(segment, __builtin_bswap16(record.size()));
    formats::PutBig32(segment, Crc32c(record));
    segment.append(record);
  }
  return std::string(segment.view());
}

void FuzzPromWal(std::string_view input) {
  const std::string segment =
      TakeByte(input) % 2 == 1 ? std::string(input) : WalSegmentOfParts(input);
  io::SimFileSystem fs(/*seed=*/1);
  Require(fs.MakeDir("wal"));
  PutFile(fs, "wal/00000000", segment);
  formats::PromHead head = {.wal = Require(formats::PromWalSegments::Open(fs, "wal"))};
  if (HashOfInput(input) % 2 == 0) head.out_of_order = head.wal;
  Require(formats::VisitPromHeadSeries(head, [](LabelsView) { return absl::OkStatus(); }));
  RequirePiecesImport({}, [&](formats::PieceFramer& framer) {
    formats::PromHeadReport report;
    Require(formats::ReplayPromHead(
        head, [&](auto... samples) { return framer.Add(samples...); },
        [](const absl::Status& damage) { MR_CHECK(!Succeeded(damage, {kDamagedFile})); }, report,
        /*round_bytes=*/100));
    Require(framer.Finish());
  });
}

std::vector<std::string> PromWalSeeds() {
  using std::string_literals::operator""s;
  const std::string ref = "\0\0\0\0\0\0\0\1"s;
  const std::string value = "\x3f\xf0\0\0\0\0\0\0"s;
  const std::string histogram = Cat("\0\0"s, value, "\0\3"s, value, "\1\0\2\0\2\2\2\0"s);
  std::string parts = "\0\0"s;
  for (const std::string& record :
       {Cat("\1", ref, "\1\10__name__\1m"), Cat("\2", ref, ref, "\0\0"s, value, "\0\2"s, value),
        Cat("\7", ref, ref, "\0\4"s, histogram), Cat("\13\2\10\2", value, "\0\2\1"s, value),
        Cat("\14\2\14\2", histogram), Cat("\3", ref, "\4\4")}) {
    parts += Cat(record, kPartSeparator);
  }
  return {parts, '\1' + WalSegmentOfParts(std::string_view(parts).substr(1))};
}

void FuzzVictoriaExport(std::string_view input) {
  RequirePiecesImport({2, kMaxTime}, [&](formats::PieceFramer& framer) {
    StringSource in(input);
    if (input.starts_with('\0')) {
      const absl::Status read = framer.ReadVictoriaNativeReply(in).status();
      MR_CHECK(read.ok() || absl::IsAborted(read) || absl::IsUnimplemented(read));
    } else {
      Succeeded(framer.ReadVictoriaReply(in).status(), {kBadInput});
    }
  });
}

std::vector<std::string> VictoriaExportSeeds() {
  using std::string_literals::operator""s;
  return {
      std::string(16, '\0') + "\0\0\0\6m\1a\1b\1\0\0\0\15\2\6\10\3\1\2\5\100\1\2\2\4\1"s,
      R"({"metric":{"__name__":"m","a.b":"\u003c"},"values":[1.5,null,-2],"timestamps":[1,2,2]})"
      "\n"
      R"({"metric":{"__name__":"n"},"values":[NaN,+Inf,"-Infinity"],"timestamps":[3,4,5]})"};
}

void FuzzSavedQueries(std::string_view input) {
  const auto queries =
      formats::ReadSavedQueries(input, {{"b", {"1", "2"}}}, {{0, kHourMs}, kMinuteMs});
  if (!Succeeded(queries.status(), {kBadInput})) return;
  for (const formats::SavedQuery& query : *queries)
    MR_CHECK(query.obstacle.empty() || !query.text.empty());
}

std::vector<std::string> SavedQuerySeeds() {
  return {R"({"templating":{"list":[{"name":"a","includeAll":true,"current":{"value":["x"]}}]},)"
          R"("panels":[{"title":"T","targets":[{"expr":"m{a=~\"${a:regex}[[b]]\"}[$__range]"}]}]})",
          "groups:\n- rules:\n  - &r {alert: A, expr: up == 0}\n  - *r\n---\n"
          "data:\n  a.yml: |\n    expr: up\n"};
}

}  // namespace

const FuzzTarget kPromWalTarget = {"prom_wal", FuzzPromWal, PromWalSeeds};
const FuzzTarget kSavedQueriesTarget = {"saved_queries", FuzzSavedQueries, SavedQuerySeeds};
const FuzzTarget kVictoriaExportTarget = {"victoria_export", FuzzVictoriaExport,
                                          VictoriaExportSeeds};

}  // namespace millrace
