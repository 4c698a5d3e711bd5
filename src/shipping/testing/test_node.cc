#include "shipping/testing/test_node.h"

#include "io/files.h"

namespace millrace::shipping {

using objstore::CallContext;

absl::Status BucketRoute::Begin(Verb verb, std::string_view key) {
  if (before_call) MR_TRY(before_call(verb, key));
  if (is_cut) return absl::UnavailableError("the bucket is away");
  requests += verb != Verb::kDelete ? 1 : 0;
  return absl::OkStatus();
}

absl::Status BucketRoute::DoPut(std::string_view key, const io::ReadableFile& file,
                                const CallContext&) {
  MR_TRY(Begin(Verb::kPut, key));
  if (lies.hides_rivals) own_keys_.emplace(key);
  if (!lies.loses.empty() && key.find(lies.loses) != key.npos) return absl::OkStatus();
  return bucket_.PutFile(key, file);
}

absl::StatusOr<std::string> BucketRoute::DoGet(std::string_view key, ByteRange range,
                                               const CallContext&) {
  MR_TRY(Begin(Verb::kGet, key));
  return range.size == 0 ? bucket_.Get(key) : bucket_.GetRange(key, range.offset, range.size);
}

absl::StatusOr<std::vector<objstore::ObjectInfo>> BucketRoute::DoListFirst(std::string_view prefix,
                                                                           size_t count,
                                                                           const CallContext&) {
  constexpr size_t kPageKeys = 1000;
  MR_TRY(Begin(count == SIZE_MAX ? Verb::kListAll : Verb::kListFirst, prefix));
  const bool hides = lies.hides_rivals && count < kPageKeys;
  MR_ASSIGN(auto objects, bucket_.ListFirst(prefix, hides ? SIZE_MAX : count));
  if (hides)
    std::erase_if(objects, [&](const auto& object) { return !own_keys_.contains(object.key); });
  if (!objects.empty()) requests += (objects.size() - 1) / kPageKeys;
  return objects;
}

absl::Status BucketRoute::DoDelete(std::string_view key, const CallContext&) {
  MR_TRY(Begin(Verb::kDelete, key));
  if (!lies.keeps.empty() && key.find(lies.keeps) != key.npos) return absl::OkStatus();
  return bucket_.Delete(key);
}

absl::Status BucketRoute::DoAbortUploads(std::string_view prefix, const CallContext&) {
  MR_TRY(Begin(Verb::kAbort, prefix));
  return bucket_.AbortUploads(prefix);
}

TestNode::TestNode(objstore::Bucket& bucket, uint64_t seed)
    : db(seed),
      route(bucket),
      options{.dir = db.options.dir,
              .max_requests = 1,
              .sleep = [this](int64_t ms) { db.clock.Advance(ms); }},
      random_(seed) {
  db.options.bucket_cache = {.max_bytes = 1, .recent_ms = 0, .scrub_interval_ms = 0};
  options.on_block_shipped = [this](const std::string& name) { blocks_->MarkUploaded(name); };
  options.on_bucket_lost = [this](bool is_lost) { blocks_->HoldFiles(is_lost); };
}

absl::Status TestNode::Start(absl::FunctionRef<void()> before_replay) {
  options.tag = random_();
  blocks_ = std::make_unique<db::BlockStore>(db.fs, db.clock, route, db.options, &workers_);
  shipper = Shipper::Create({db.fs, db.clock, route}, options);
  db.options.block_store = blocks_.get();
  db.options.follower = shipper.get();
  absl::Status status = shipper->Join();
  if (status.ok()) status = db.OpenForWrites();
  if (status.ok()) {
    before_replay();
    status = db->Replay();
  }
  if (!status.ok()) Kill();
  is_running_ = status.ok();
  return status;
}

void TestNode::End(absl::FunctionRef<void()> end_database) {
  end_database();
  is_running_ = false;
  db.options.block_store = nullptr;
  db.options.follower = nullptr;
  shipper.reset();
  blocks_.reset();
}

absl::Status TestNode::Stop() {
  shipper->CatchUp(*db).IgnoreError();
  db.Close();
  absl::Status status = shipper->Finish();
  Kill();
  return status;
}

void TestNode::Kill() {
  End([this] { db.Kill(); });
}

void TestNode::LosePower() {
  End([this] { db.LosePower(); });
}

void TestNode::LoseDisk() {
  Kill();
  MR_CHECK(io::RemoveTree(db.fs, options.dir).ok() && db.fs.SyncDir(".").ok());
}

absl::Status TestNode::Tick() {
  absl::Status status = db->Tick();
  status.Update(db->SaveHeadImage());
  status.Update(shipper->Ship());
  status.Update(db->Maintain());
  status.Update(shipper->Upload(*db));
  return status;
}

absl::Status TestNode::RunFor(int64_t ms) {
  absl::Status status;
  for (; ms > 0; ms -= kSecondMs) {
    db.clock.Advance(kSecondMs);
    status.Update(Tick());
  }
  return status;
}

absl::StatusOr<RestoredPoint> RestoreInto(objstore::Bucket& bucket, int64_t time_ms,
                                          db::TestDb& into) {
  InlineExecutor workers;
  MR_ASSIGN(const RestoredPoint restored,
            RestoreAt({into.fs, bucket, workers}, time_ms, into.options.dir));
  into.clock.Advance(time_ms - into.clock.NowMs());
  MR_TRY(into.Open());
  return restored;
}

}  // namespace millrace::shipping
