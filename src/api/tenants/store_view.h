#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "api/query_limits.h"
#include "db/db.h"
#include "db/read/read_mark.h"
#include "tenancy/fair_queue.h"
#include "tenancy/scoped_source.h"

namespace millrace::api {

// One state of the store, as a StoreView shows it. The view must outlive it.
class PinnedView {
 public:
  PinnedView(const std::shared_ptr<const storage::Queryable>& whole, const tenancy::Scope& scope)
      : whole_(*whole), shown_(whole, scope) {}

  const storage::Queryable& operator*() const { return shown_; }
  // For the result cache. Empty with --arrow.path, or during a resync.
  std::optional<db::ReadMark> mark() const { return db::MarkOf(whole_); }

 private:
  const storage::Queryable& whole_;
  const tenancy::ScopedSource shown_;
};

// The store as one request may read it and delete from it. A route that serves tenants gets this in
// place of the database, and nothing here reaches a series outside the request's scope. Cheap to
// copy.
class StoreView {
 public:
  // Reads go to `source`. The references must outlive the view.
  StoreView(db::Db& db, const storage::Queryable& source, tenancy::Accounts& accounts,
            tenancy::Scope scope);

  const tenancy::Scope& scope() const { return *scope_; }
  const std::shared_ptr<const tenancy::Scope>& shared_scope() const { return scope_; }
  const tenancy::Requester& requester() const { return requester_; }
  // `limits`, with the memory taken from the tenant's share.
  QueryLimits Limit(QueryLimits limits) const;
  // The accounts of the tenants that are wholly in the scope.
  std::vector<tenancy::Account*> VisibleAccounts() const;

  PinnedView Pin() const { return {source_.Pin(), *scope_}; }
  // Costs nothing, but two reads may see different states.
  PinnedView Unpinned() const { return {source_.storage::Queryable::Pin(), *scope_}; }

  // As those of db::Db.
  PinnedView PinWithExpired() const { return {db_.PinWithExpired(), *scope_}; }
  absl::Status Delete(std::span<const Selector> selectors, TimeRange range) const;
  absl::StatusOr<db::CardinalityStats> CountSeries(db::CardinalityRequest request,
                                                   const storage::ReadContext& context) const;
  // A part of the store has no head of its own. It gets the series of the two hours before `now`.
  absl::StatusOr<head::HeadCardinality> MeasureHead(size_t limit, Timestamp now,
                                                    const storage::ReadContext& context) const;

 private:
  db::Db& db_;
  const storage::Queryable& source_;
  tenancy::Accounts& accounts_;
  std::shared_ptr<const tenancy::Scope> scope_;
  tenancy::Requester requester_;
};

}  // namespace millrace::api
