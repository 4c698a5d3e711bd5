#pragma once

#include <memory>
#include <optional>
#include <string>

#include "shipping/backlog.h"
#include "shipping/log_writer.h"

namespace millrace::shipping {

// Turns a backlog into entries of the log. For one thread at a time.
class Publisher {
 public:
  struct Request {
    bool confirms = false;  // Even if that is not due.
    bool is_last = false;
    // If this is past the last purge, the point becomes the oldest that can be restored.
    db::TombstoneId purged = 0;
  };

  // All references must outlive it.
  Publisher(const ShippingEnvironment& environment, const ShippingOptions& options,
            std::unique_ptr<LogWriter> log, Backlog& backlog, CounterMetric& sent_bytes);

  // Claims the log if need be. Then ships all records, and a point unless the backlog has a gap.
  // Adds an entry even if nothing has changed, as a sign of life.
  absl::Status Publish(const Request& request, const objstore::CallContext& context);

  LogWriter& log() { return *log_; }
  // The last point that arrived, confirmed or not.
  const std::optional<ShippedPoint>& newest() const { return newest_; }
  // Later points will say that those before `oldest` are gone.
  void GiveUpBefore(const EntryId& oldest) { next_.oldest = std::max(next_.oldest, oldest); }
  const EntryId& oldest() const { return next_.oldest; }

 private:
  absl::Status Put(const EntryId& id, std::string_view bytes, const objstore::CallContext& context);
  absl::StatusOr<EntryId> PutRun(const RecordRun* run, int64_t time_ms,
                                 const objstore::CallContext& context);
  absl::Status PutPointOf(const Shipment& shipment, const db::Manifest& manifest,
                          const Request& request, const objstore::CallContext& context);
  absl::Status Confirm(const objstore::CallContext& context);

  const ShippingEnvironment environment_;
  const ShippingOptions& options_;
  const std::unique_ptr<LogWriter> log_;
  Backlog& backlog_;
  CounterMetric& sent_bytes_;

  std::optional<ShippedPoint> newest_;
  Point next_;            // What one point hands to the next. Its runs are not used.
  std::string manifest_;  // The bytes of `next_.manifest`.
  std::optional<int64_t> confirmed_ms_;
};

}  // namespace millrace::shipping
