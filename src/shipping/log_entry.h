#pragma once

// The objects of a bucket's log, which say what the store held at each moment. The format is in
// docs/formats/bucket.md.

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "db/catalog/manifest.h"
#include "objstore/bucket.h"

namespace millrace::shipping {

inline constexpr std::string_view kLogPrefix = "log/";
inline constexpr std::string_view kManifestsPrefix = "manifests/";
inline constexpr std::string_view kBlocksPrefix = "blocks/";

// One claim of one process. The highest that the log shows is the store's writer.
struct WriterId {
  uint64_t epoch = 0;  // 0 means none.
  uint64_t tag = 0;    // Random, so two that claim one epoch still share no key.

  friend auto operator<=>(const WriterId&, const WriterId&) = default;
};

enum class EntryKind : uint8_t {
  kRecords,    // At most some WAL records. Without any, it is a claim or a sign of life.
  kPoint,      // Also a whole state of the store.
  kLastPoint,  // The same, and its writer has stopped.
  kManifest,   // Not in the log: a manifest that points refer to.
};

// All that a key says. A newer id has an earlier key, so a listing starts with the newest.
struct EntryId {
  // Returns nullopt for a key that Key() does not give.
  static std::optional<EntryId> Parse(std::string_view key);
  std::string Key() const;

  bool is_point() const { return kind == EntryKind::kPoint || kind == EntryKind::kLastPoint; }
  friend auto operator<=>(const EntryId&, const EntryId&) = default;

  WriterId writer;
  uint64_t number = 0;  // Each attempt to put an object takes a new one.
  int64_t time_ms = 0;
  int64_t interval_ms = 0;  // How often its writer adds an entry.
  EntryKind kind = EntryKind::kRecords;
};

// Names a WAL record: the `count`th of its generation.
struct RecordPosition {
  db::Generation generation = 0;
  uint64_t count = 0;

  friend auto operator<=>(const RecordPosition&, const RecordPosition&) = default;
};

// Consecutive WAL records of one generation.
struct RecordRun {
  using Visitor = absl::FunctionRef<absl::Status(int64_t time_ms, std::string_view record)>;

  void Add(int64_t time_ms, std::string_view record);
  absl::Status ForEach(Visitor visit) const;

  RecordPosition after;  // The record before the first.
  RecordPosition last;
  ByteBuffer packed;
};

// An entry whose records a point needs.
struct RunReference {
  EntryId entry;
  db::Generation generation = 0;
  uint64_t bytes = 0;
};

// A state of the store: a manifest, and the records that are not in its blocks.
struct Point {
  std::string store_id;
  EntryId manifest;
  std::vector<RunReference> runs;  // In the order of the WAL.
  RecordPosition end;              // The last record that was shipped.
  EntryId oldest;                  // Earlier points are given up.
  db::TombstoneId purged = 0;      // No point from `oldest` on holds what these deleted.
  bool is_refilling = false;  // The store lacks data, and refuses reads: see db/tools/resync.h.
};

struct LogEntry {
  std::optional<Point> point;
  RecordRun run;  // May be empty.
};

void PutEntryId(ByteBuffer& out, const EntryId& id);
EntryId ReadEntryId(ByteReader& in);
void PutPoint(ByteBuffer& out, const Point& point);
Point ReadPoint(ByteReader& in);

// Either may be null.
ByteBuffer EncodeEntry(const Point* point, const RecordRun* run);
// Returns DataLoss, or FailedPrecondition for a newer format. Errors call it `name`.
absl::StatusOr<LogEntry> DecodeEntry(std::string_view bytes, std::string_view name);

absl::StatusOr<LogEntry> FetchEntry(objstore::Bucket& bucket, const EntryId& id,
                                    const objstore::CallContext& context);
absl::StatusOr<Point> FetchPoint(objstore::Bucket& bucket, const EntryId& id,
                                 const objstore::CallContext& context);
absl::StatusOr<db::Manifest> FetchManifest(objstore::Bucket& bucket, const EntryId& id,
                                           const objstore::CallContext& context);
// Newest first. Leaves out other keys.
absl::StatusOr<std::vector<EntryId>> ListEntries(objstore::Bucket& bucket, std::string_view prefix,
                                                 size_t count,
                                                 const objstore::CallContext& context);

}  // namespace millrace::shipping
