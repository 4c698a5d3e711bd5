// The small files of a data directory. The first byte says what the rest is:
//
//   a letter of kSealedFiles  that file, without its header and its checksum
//   R  the values in RULES, a part each, whose first byte chooses the key
//   H  damage to a head's image: two bytes for its length, then two for an offset and one to flip
//      there, again and again. Its checksums stay wrong, since an image is trusted once they hold
//   U  whole files: RULES, IDENTITY, and a block's origin

#include "rules/state_file.h"

#include "backup/backup_tracker.h"
#include "base/crc32c.h"
#include "base/text.h"
#include "config/rule_file.h"
#include "db/catalog/block_origin.h"
#include "db/catalog/identity.h"
#include "db/inspect/growth_log.h"
#include "db/tools/loss_mark.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/stores.h"
#include "fuzz/target.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"
#include "peers/store/delete_journal.h"
#include "peers/store/hour_digests.h"
#include "peers/store/settled_hours.h"
#include "rules/manager.h"
#include "shipping/membership.h"

namespace millrace {
namespace {

constexpr const char* kStateDir = "state";
constexpr Timestamp kStateClockMs = 20'000 * kDayMs;

struct StateDisk {
  StateDisk() { Require(io::MakeDirs(fs, kStateDir)); }

  std::unique_ptr<db::Db> OpenDb(db::ChangeObserver* observer = nullptr) {
    db::DbOptions options = {
        .dir = "data",
        .disk_reserve_bytes = 0,
        .wal = {.first_segment_bytes = 32 << 10, .max_segment_bytes = 32 << 10}};
    options.head_image_wal_bytes = 0;
    options.head_image_ratio = UINT64_MAX;
    options.observer = observer;
    return Require(db::Db::Open({fs, clock, commits}, options));
  }

  std::string Read(std::string_view name) {
    return Require(io::ReadFile(fs, io::JoinPath(kStateDir, name)));
  }
  void Put(std::string_view name, std::string_view contents) {
    PutFile(fs, io::JoinPath(kStateDir, name), contents);
  }

  io::SimFileSystem fs{/*seed=*/1};
  ManualClock clock{kStateClockMs};
  InlineExecutor commits;
};

void WriteAll(storage::BatchBuilder& builder, db::Db& db) {
  db.Write(builder.batch(), [](const storage::WriteResult& done) { Require(done.status); });
}

void WriteOneSample(db::Db& db, Timestamp time) {
  storage::BatchBuilder builder;
  const Labels labels = LabelsOf(R"(up{job="a"})");
  const uint32_t series = builder.AddSeries(labels.view());
  builder.batch().rows.AddFloat(series, time, ToBits(1), kNoStartTime);
  WriteAll(builder, db);
}

// Each of these loads its file, if there is one, uses it, and saves it.

void UseGrowth(StateDisk& disk) {
  db::Manifest manifest;
  db::GrowthLog log(disk.fs, kStateDir, manifest);
  for (const Timestamp now : {kStateClockMs, kStateClockMs + 2 * kHourMs}) {
    MR_CHECK(log.BytesPerDay(/*has_unflushed=*/true, now).value_or(0) >= 0);
    manifest.blocks.push_back({Cat(now)});
    manifest.blocks.back().stats.bytes = 1000;
    log.Observe(manifest, /*has_unflushed=*/false, now);
  }
}

void UseBackups(StateDisk& disk) {
  const backup::BackupTracker tracker(disk.fs, kStateDir, disk.clock, nullptr);
  Require(backup::SaveBackupState(disk.fs, kStateDir, {1, 2, "snapshot"}));
}

void UseMembership(StateDisk& disk) {
  absl::StatusOr<shipping::Membership> loaded = shipping::LoadMembership(disk.fs, kStateDir);
  if (!Succeeded(loaded.status(), {kDamagedFile})) return;
  const shipping::EntryId id = {{2, 3}, 4, 5, 6, shipping::EntryKind::kPoint};
  loaded->claims.push_back(id.writer);
  if (!loaded->confirmed) loaded->confirmed = {id, {"store", id, {{id, 7, 8}}}, "manifest"};
  Require(shipping::SaveMembership(disk.fs, kStateDir, *loaded));
  MR_CHECK(Require(shipping::LoadMembership(disk.fs, kStateDir)).claims == loaded->claims);
}

void UseDeleteJournal(StateDisk& disk) {
  peers::DeleteJournal journal(disk.fs, kStateDir);
  Require(journal.Load({}));
  for (const auto& [id, entry] : journal.entries()) Require(journal.Save(*entry.record, true));
  Require(journal.Save({1, 2, {3, 4}, {SelectorOf(R"({a=~"b.*"})")}, {5, 6}}, true));
  peers::DeleteJournal restored(disk.fs, "restored");
  Require(restored.Load(journal.Describe(/*most_hashes=*/1)));
  MR_CHECK(restored.AppliedIds() == journal.AppliedIds());
}

void UseDigests(StateDisk& disk) {
  const std::unique_ptr<db::Db> db = disk.OpenDb();
  WriteOneSample(*db, kStateClockMs);
  const peers::PeerOptions options;
  peers::HourDigests digests(disk.fs, kStateDir, *db, options);
  Succeeded(digests.Sum(peers::kAllHours, 24, {}).status(), {absl::StatusCode::kDeadlineExceeded});
  Require(digests.Save({}));
}

void UseSettledHours(StateDisk& disk) {
  peers::SettledHours settled(disk.fs, kStateDir, "peer");
  const auto begin = [&] { settled.Begin({}, 0, /*is_steady=*/true, /*was_shaken=*/false); };
  begin();
  settled.Add(/*width=*/24, /*group=*/1, {1, 2});
  MR_CHECK(settled.Covers({24, 47}, 24, {1, 2}));
  begin();
  Require(settled.Save());
}

struct SealedFile {
  char letter;
  void (*use)(StateDisk&);
};
constexpr SealedFile kSealedFiles[] = {{'G', UseGrowth},     {'K', UseBackups},
                                       {'B', UseMembership}, {'J', UseDeleteJournal},
                                       {'D', UseDigests},    {'S', UseSettledHours}};

// The name and the bytes of what `file.use` leaves in an empty directory.
const std::pair<std::string, std::string>& FirstSaved(const SealedFile& file) {
  static std::map<char, std::pair<std::string, std::string>> saved;
  if (!saved.contains(file.letter)) {
    StateDisk disk;
    file.use(disk);
    const std::string name = Require(disk.fs.List(kStateDir)).at(0).name;
    saved[file.letter] = {name, disk.Read(name)};
  }
  return saved[file.letter];
}

void CheckSealedFile(const SealedFile& file, std::string_view body) {
  const auto& [name, sound] = FirstSaved(file);
  ByteBuffer sealed;
  sealed.append(std::string_view(sound).substr(0, io::FileFormat::kHeaderBytes));
  sealed.append(body);
  PutFixed(sealed, Crc32c(sealed.view()));
  StateDisk disk;
  disk.Put(name, sealed.view());
  file.use(disk);
}

// Starts some rules on those values, and runs them for two steps. Returns the values that they
// leave, in the same form.
std::string RunRulesOn(std::string_view values) {
  StateDisk disk;
  rules::Manager manager({disk.fs, kStateDir, disk.clock, nullptr, [](auto) {}},
                         {.threads = 0, .mend_window_ms = 5 * kMinuteMs});
  static const std::vector<rules::GroupSpec> groups = Require(config::ParseRuleFile(
      "groups: [{name: g, rules: [{record: r, expr: up}, "
      "{alert: A, expr: up, for: 1m, keep_firing_for: 1m, annotations: {a: b}}]}]",
      {}, {}));
  manager.Apply(groups, {});
  std::vector<std::string> keys = {rules::Roster::kKey, rules::ExpiryWatch::kKey,
                                   rules::kDeletesKey, rules::kServedFilesKey, "uptime"};
  for (const rules::Identity& rule : manager.plan()->identities()) keys.push_back(rule.key);

  rules::StateFile before(disk.fs, kStateDir, nullptr);
  for (std::string_view part : SplitParts(values)) {
    const std::string& key = keys[TakeByte(part) % keys.size()];
    before.Put(key, std::string(part));
  }
  Require(before.Save());
  const std::unique_ptr<db::Db> db = disk.OpenDb(&manager);
  Require(manager.Start(*db, *db, {{"version", "metric"}}));
  for (int step = 0; step < 2; ++step) {
    WriteOneSample(*db, disk.clock.NowMs() - 2 * kMinuteMs);
    disk.clock.Advance(kMinuteMs);
    manager.RunDue();
    manager.Tick();
    manager.Mend();
  }
  manager.Stop();

  rules::StateFile after(disk.fs, kStateDir, nullptr);
  MR_CHECK(Require(after.Load()));
  std::string left;
  for (size_t i = 0; i < keys.size(); ++i)
    left += Cat(std::string(1, static_cast<char>(i)), after.Get(keys[i]), kPartSeparator);
  return left;
}

// A data directory whose head has an image, and a record after that.
struct ImagedFolder {
  ImagedFolder() {
    StateDisk disk;
    std::unique_ptr<db::Db> db = disk.OpenDb();
    storage::BatchBuilder builder;
    const storage::ModelStore store = SeedStore(1, 4, 4);
    AddToBatch(store, builder);
    builder.batch().metadata.push_back({"up", MetricType::kGauge, "Help."});
    WriteAll(builder, *db);
    Require(db->SaveHeadImage());
    WriteOneSample(*db, kStateClockMs);
    contents = Require(storage::ReadContents(*db));
    db.reset();
    for (const char* dir : kDirs) {
      for (const io::DirEntry& entry : Require(disk.fs.List(dir))) {
        const std::string path = io::JoinPath(dir, entry.name);
        if (!entry.is_dir) files[path] = Require(io::ReadFile(disk.fs, path));
      }
    }
    MR_CHECK(std::ranges::any_of(files, [](const auto& file) { return IsImage(file.first); }));
  }

  static bool IsImage(std::string_view path) { return path.ends_with(".image"); }

  static constexpr const char* kDirs[] = {"data", "data/wal"};
  std::map<std::string, std::string> files;
  storage::StoreContents contents;
};

std::string Damaged(std::string bytes, std::string_view damage) {
  ByteReader in(damage);
  const size_t size = in.Fixed<uint16_t>();
  while (!in.empty()) {
    char& byte = bytes[in.Fixed<uint16_t>() % bytes.size()];
    byte = static_cast<char>(byte ^ in.Fixed<char>());
  }
  if (size > 0) bytes.resize(size);
  return bytes;
}

void CheckDamagedImage(std::string_view damage) {
  static const ImagedFolder sound;
  StateDisk disk;
  for (const char* dir : ImagedFolder::kDirs) Require(io::MakeDirs(disk.fs, dir));
  for (const auto& [path, bytes] : sound.files)
    PutFile(disk.fs, path, ImagedFolder::IsImage(path) ? Damaged(bytes, damage) : bytes);
  RequireSame("the head", Require(storage::ReadContents(*disk.OpenDb())), sound.contents);
}

void CheckWholeFiles(std::string_view bytes) {
  StateDisk disk;
  disk.Put(db::kRuleStateName, bytes);
  disk.Put(db::kIdentityName, bytes);
  Succeeded(rules::StateFile(disk.fs, kStateDir, nullptr).Load().status(), {kNewerFormat});
  Succeeded(db::LoadIdentity(disk.fs, kStateDir).status(), {kDamagedFile, kNewerFormat});
  if (const std::optional<db::BlockOrigin> origin = db::DecodeOrigin(bytes)) {
    const std::string encoded = db::EncodeOrigin(*origin);
    RequireEqual("an origin", db::EncodeOrigin(db::DecodeOrigin(encoded).value()), encoded);
  }
}

void FuzzStateFile(std::string_view input) {
  const auto letter = static_cast<char>(TakeByte(input));
  if (letter == 'R') RunRulesOn(input);
  if (letter == 'H') CheckDamagedImage(input);
  if (letter == 'U') CheckWholeFiles(input);
  for (const SealedFile& file : kSealedFiles) {
    if (letter == file.letter) CheckSealedFile(file, input);
  }
}

std::vector<std::string> StateFileSeeds() {
  StateDisk disk;
  Require(db::SaveIdentity(disk.fs, kStateDir, {"id", 1, {"snapshot"}}));
  rules::StateFile state(disk.fs, kStateDir, nullptr);
  for (const char* key : {"a", "b"}) {
    state.Put(key, "value");
    Require(state.Sync());
  }
  std::vector<std::string> seeds = {
      "R" + RunRulesOn(""),
      "H",
      std::string("H\0\0\0\1\1", 6),
      "U" + disk.Read(db::kIdentityName),
      "U" + disk.Read(db::kRuleStateName),
      "U" + db::EncodeOrigin({.store_id = "id", .batch = "a.block", .inputs = {"b.block"}})};
  for (const SealedFile& file : kSealedFiles) {
    const std::string sound = FirstSaved(file).second.substr(io::FileFormat::kHeaderBytes);
    seeds.push_back(file.letter + sound.substr(0, sound.size() - sizeof(uint32_t)));
  }
  return seeds;
}

}  // namespace

const FuzzTarget kStateFileTarget = {"state_file", FuzzStateFile, StateFileSeeds};

}  // namespace millrace
