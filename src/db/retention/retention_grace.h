#pragma once

// Makes a mistake in retention undoable.
//
// The manifest holds the policy in force. When a new one may delete what the old one keeps, the old
// one is held beside it for a grace period. Reads follow the new policy at once, but writes are
// rejected, and data is removed, only where all policies agree.
//
//   day 0   1y is replaced by 1d    policy 1d, previous {1y}    a year is hidden, and on disk
//   day 2   1y is put back          policy 1y                   the year shows again

#include <cstdint>

#include "db/catalog/manifest.h"

namespace millrace::db {

// Whether they differ in their size limits at most.
bool HasSameAges(const RetentionPolicy& a, const RetentionPolicy& b);
// Equal for such policies. Rules and peers store it, to notice a change after a restart.
uint64_t HashOfAges(const RetentionPolicy& policy);
// Whether `policy` keeps all that `other` keeps, whatever is stored. False may mean "cannot tell".
bool KeepsAllOf(const RetentionPolicy& policy, const RetentionPolicy& other);

// Puts `policy` in force. With a `grace_ms` of 0, the old one is forgotten.
void ChangeRetention(RetentionPolicy policy, int64_t grace_ms, int64_t now_ms, Manifest& manifest);

// Takes the time since the last count off each grace period, and forgets the policies whose period
// is over. A longer gap than an hour counts as one hour, so neither a stopped server nor a jump of
// the clock uses a period up.
void CountDownGrace(int64_t now_ms, RetentionState& state);
// Whether a period has ended, or the last count is some minutes old.
bool IsGraceCountDue(const RetentionState& state, int64_t now_ms);

// Wall-clock time at which the first of the grace periods ends. There must be one.
int64_t FirstGraceEnd(const RetentionState& state);

}  // namespace millrace::db
