#pragma once

#include <span>
#include <string>
#include <string_view>

#include "db/catalog/manifest.h"
#include "storage/read.h"

namespace millrace::db {

class Catalog;

// A data directory with this file belongs to a bucket, and does not open without it.
inline constexpr std::string_view kBucketStateName = "BUCKET";

// Keeps a copy of a database elsewhere: it learns of each change, in order. Thread-safe. Only
// Purge() may block.
class StoreFollower {
 public:
  virtual ~StoreFollower() = default;

  // Gets the WAL's records that are not in blocks yet, before Opened().
  virtual void Replayed(Generation generation, std::string_view record) = 0;
  // Stands for Replayed() of a head's first `records`. Returns false if it needs their bytes.
  virtual bool SkipReplayed(Generation generation, uint64_t records) = 0;
  // `catalog` lives as long as the database.
  virtual void Opened(Catalog& catalog, const std::string& store_id) = 0;

  // Comes before the write is acknowledged.
  virtual void Logged(Generation generation, std::string_view record, bool is_synced) = 0;
  // All records so far are durable.
  virtual void Synced() = 0;
  // `manifest` may lack some of the commit's new tombstones, if none of its blocks needs them.
  virtual void Committed(const Manifest& manifest, std::span<const Tombstone> added) = 0;

  // The database changes nothing while this returns an error.
  virtual absl::Status CheckIsWriter() const = 0;
  // The database holds nothing that the tombstones up to `last` deleted. Makes that true of the
  // copy too.
  virtual absl::Status Purge(TombstoneId last, const storage::ReadContext& context) = 0;

  // For the names of new blocks. No other writer of the store has it.
  virtual std::string writer_tag() const = 0;
};

}  // namespace millrace::db
