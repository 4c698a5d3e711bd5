#include "storage/dedup/replicas.h"

#include <algorithm>

#include <absl/hash/hash.h>
#include <re2/re2.h>

#include "storage/dedup/replica_join.h"
#include "storage/dedup/replica_labels.h"
#include "storage/dedup/series_groups.h"

namespace millrace::storage {
namespace {

size_t HashOfSelector(std::span<const Matcher> selector) {
  size_t hash = 0;
  for (const Matcher& matcher : selector) {
    hash = absl::HashOf(hash, matcher.type(), matcher.name(), matcher.value());
  }
  return hash;
}

// `matcher`, changed to treat each of the `stored` values as it treats that value's shard.
absl::StatusOr<Matcher> AlsoMatchingShards(const Matcher& matcher,
                                           std::span<const std::string> stored) {
  std::string pods;
  for (const std::string& value : stored) {
    const std::string_view shard = ShardOfReplica(value);
    if (!shard.empty() && matcher.Matches(shard) != matcher.negated()) {
      pods += RE2::QuoteMeta(value) + "|";
    }
  }
  if (pods.empty()) return matcher;
  const bool is_regex =
      matcher.type() == MatchType::kRegex || matcher.type() == MatchType::kNotRegex;
  return Matcher::Create(matcher.negated() ? MatchType::kNotRegex : MatchType::kRegex,
                         matcher.name(),
                         pods + (is_regex ? matcher.value() : RE2::QuoteMeta(matcher.value())));
}

}  // namespace

class ReplicaJoiner::JoinedQueryable final : public Queryable {
 public:
  JoinedQueryable(const ReplicaJoiner& joiner, const Queryable& raw, ReplicaValues values,
                  JoinReport* report)
      : joiner_(joiner), raw_(raw), values_(values), report_(report) {
    if (values == ReplicaValues::kAsStored) {
      counters_ = std::make_unique<JoinedQueryable>(joiner, raw, ReplicaValues::kCounters, report);
    }
  }

  absl::StatusOr<std::unique_ptr<SeriesSet>> Select(std::span<const Matcher> selector,
                                                    TimeRange range,
                                                    const ReadContext& context) const override {
    return SelectFirst(selector, range, {}, context);
  }

  absl::StatusOr<std::unique_ptr<SeriesSet>> SelectFirst(
      std::span<const Matcher> selector, TimeRange range, const SeriesLimit& limit,
      const ReadContext& context) const override {
    MR_CHECK(limit.replica_labels.empty());
    Selector changed;
    MR_TRY(ForStoredValues(selector, range, context, changed));
    auto& guesses = joiner_.found_replicas_;
    std::atomic<bool>& guess = guesses[HashOfSelector(selector) % guesses.size()];
    // The first series of the wider range need not be those of `range`, so a limit rules out the
    // guess.
    const bool is_limited = limit.count != SIZE_MAX;
    const bool expected = !is_limited && guess.load(std::memory_order_relaxed);
    const auto select = [&](bool for_join) {
      return raw_.SelectFirst(selector, for_join ? RangeForChoice(range) : range,
                              {limit.count, joiner_.labels()}, context);
    };
    MR_ASSIGN(std::unique_ptr<SeriesSet> list, select(expected));
    MR_ASSIGN(const bool found, HasAnyLabel(*list, joiner_.labels(), context));
    if (found != expected) {
      if (!is_limited) guess.store(found, std::memory_order_relaxed);
      list.reset();
      MR_ASSIGN(list, select(found));
    }
    if (report_ != nullptr && list->size() > 0) {
      (found ? report_->has_joined : report_->has_unjoined) = true;
      if (found && values_ == ReplicaValues::kCounters) report_->has_joined_counters = true;
    }
    if (!found) return list;
    return JoinReplicas(std::move(list), joiner_.labels(), range, values_, context, report_);
  }

  absl::StatusOr<std::vector<MetricMetadata>> ReadMetadata(
      const ReadContext& context) const override {
    return raw_.ReadMetadata(context);
  }

  absl::StatusOr<std::vector<std::string>> LookUpLabels(const LabelLookup& lookup,
                                                        const ReadContext& context) const override {
    LabelLookup stored = lookup;
    Selector changed;
    MR_TRY(ForStoredValues(stored.selector, lookup.range, context, changed));
    const bool wants_names = lookup.values_of.empty();
    if (!wants_names && !joiner_.JoinsOn(lookup.values_of)) {
      return raw_.LookUpLabels(stored, context);
    }
    MR_ASSIGN(std::vector<std::string> texts,
              wants_names ? ShownNames(stored, context) : Shards(stored, context));
    texts.resize(std::min(texts.size(), lookup.limit));
    return texts;
  }

  const Queryable& AsCounters() const override { return counters_ ? *counters_ : *this; }

 private:
  // If `selector` names a replica label, makes it a view of `changed`, which also finds a shard by
  // the value that it is shown with.
  absl::Status ForStoredValues(std::span<const Matcher>& selector, TimeRange range,
                               const ReadContext& context, Selector& changed) const {
    const auto is_on_replica = [this](const Matcher& one) { return joiner_.JoinsOn(one.name()); };
    if (std::ranges::none_of(selector, is_on_replica)) return absl::OkStatus();
    changed.assign(selector.begin(), selector.end());
    selector = changed;
    return joiner_.MatchStoredValues(raw_, RangeForChoice(range), context, changed);
  }

  absl::StatusOr<std::vector<std::string>> Shards(LabelLookup lookup,
                                                  const ReadContext& context) const {
    lookup.limit = SIZE_MAX;
    MR_ASSIGN(std::vector<std::string> values, raw_.LookUpLabels(lookup, context));
    for (std::string& value : values) value.resize(ShardOfReplica(value).size());
    std::erase(values, "");
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    return values;
  }

  absl::StatusOr<std::vector<std::string>> ShownNames(LabelLookup lookup,
                                                      const ReadContext& context) const {
    lookup.limit += std::min(joiner_.labels().size(), SIZE_MAX - lookup.limit);
    MR_ASSIGN(std::vector<std::string> names, raw_.LookUpLabels(lookup, context));
    for (const std::string& name : joiner_.labels()) {
      if (!std::ranges::binary_search(names, name)) continue;
      lookup.values_of = name;
      MR_ASSIGN(const std::vector<std::string> shards, Shards(lookup, context));
      if (shards.empty()) std::erase(names, name);
    }
    return names;
  }

  const ReplicaJoiner& joiner_;
  const Queryable& raw_;
  const ReplicaValues values_;
  JoinReport* const report_;
  std::unique_ptr<const JoinedQueryable> counters_;
};

absl::Status ReplicaJoiner::MatchStoredValues(const Queryable& source, TimeRange range,
                                              const ReadContext& context,
                                              Selector& selector) const {
  for (Matcher& matcher : selector) {
    if (!JoinsOn(matcher.name())) continue;
    MR_ASSIGN(const std::vector<std::string> stored,
              source.LookUpLabels({.values_of = matcher.name(), .range = range}, context));
    MR_ASSIGN(matcher, AlsoMatchingShards(matcher, stored));
  }
  return absl::OkStatus();
}

bool ReplicaJoiner::JoinsOn(std::string_view name) const {
  return std::ranges::find(labels_, name) != labels_.end();
}

std::unique_ptr<Queryable> ReplicaJoiner::Join(const Queryable& source, JoinReport* report) const {
  return std::make_unique<JoinedQueryable>(*this, source, ReplicaValues::kAsStored, report);
}

}  // namespace millrace::storage
