#include "db/testing/cached_db.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/testing/status_matchers.h"
#include "db/cache/whole_block.h"
#include "db/catalog/manifest.h"
#include "io/files.h"

namespace millrace::db {
namespace {

// A thread that only waits for a core does not count as asleep, so load does not change the result.
bool AreOtherThreadsAsleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (task.path().filename() == std::to_string(gettid())) continue;
    std::string stat;
    std::getline(std::ifstream(task.path() / "stat"), stat);
    if (stat.find(") S ") == std::string::npos) return false;
  }
  return true;
}

}  // namespace

CachedDb::CachedDb() {
  db.options.bucket_cache = {
      .max_bytes = 1, .recent_ms = 0, .memory_bytes = 256 << 10, .scrub_interval_ms = 0};
}

void CachedDb::Open() {
  db.Close();
  store.reset();
  store = std::make_unique<BlockStore>(db.fs, db.clock, bucket, db.options,
                                       has_threads ? nullptr : &inline_workers_);
  db.options.block_store = store.get();
  for (const std::string& name : uploaded_) store->MarkUploaded(name);
  ASSERT_OK(db.Open());
  ASSERT_OK(io::ReplaceFile(db.fs, db.options.dir, "BUCKET", ""));
}

void CachedDb::Upload() {
  for (const std::string& path : db.Files(kBlocksDir)) {
    const std::string name = path.substr(path.rfind('/') + 1);
    if (!uploaded_.insert(name).second) continue;
    ASSERT_OK(bucket.Put(BlockKey(name), Must(io::ReadFile(db.fs, path))));
    store->MarkUploaded(name);
  }
  ASSERT_OK(db->Tick());
}

void CachedDb::OpenCold() {
  db.Close();
  ASSERT_OK(io::RemoveTree(db.fs, io::JoinPath(db.options.dir, kCacheDir)));
  db.options.bucket_cache.max_bytes = 0;
  Open();
}

// Holds all requests until the process has nothing else to do, and then answers them together.
int CachedDb::CountRoundTrips(absl::FunctionRef<void()> read) {
  std::atomic<int> trips = 0;
  std::atomic<int> last_awaited = 0;
  std::atomic<bool> is_done = false;
  bucket.BeforeEachCall([&] {
    const int seen = trips;
    last_awaited = seen + 1;
    trips.wait(seen);
    return absl::OkStatus();
  });
  std::thread answering([&] {
    for (int quiet = 0; !is_done;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      quiet = last_awaited > trips && AreOtherThreadsAsleep() ? quiet + 1 : 0;
      if (quiet < 3) continue;
      quiet = 0;
      ++trips;
      trips.notify_all();
    }
  });
  read();
  is_done = true;
  answering.join();
  bucket.BeforeEachCall(nullptr);
  return trips;
}

}  // namespace millrace::db
