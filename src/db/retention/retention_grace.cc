#include "db/retention/retention_grace.h"

#include <algorithm>

#include <xxhash.h>

#include "base/bytes.h"
#include "base/text.h"
#include "model/selector_text.h"

namespace millrace::db {
namespace {

constexpr int64_t kGraceCountIntervalMs = 10 * kMinuteMs;
constexpr int64_t kMaxCountedGapMs = kHourMs;

// Compares ages or sizes, where 0 means no limit.
bool IsAtLeast(uint64_t limit, uint64_t other) { return limit - 1 >= other - 1; }

bool HasRule(const RetentionPolicy& policy, const Selector& selector, int64_t min_keep_ms) {
  return std::ranges::any_of(policy.rules, [&](const RetentionRule& rule) {
    return IsAtLeast(rule.keep_ms, min_keep_ms) &&
           FormatSelector(rule.selector) == FormatSelector(selector);
  });
}

bool KeepsEverySeriesFor(const RetentionPolicy& policy, int64_t keep_ms) {
  return IsAtLeast(policy.keep_ms, keep_ms) &&
         std::ranges::all_of(policy.rules, [keep_ms](const RetentionRule& rule) {
           return IsAtLeast(rule.keep_ms, keep_ms);
         });
}

// Whether a rule of `policy` may shorten, by its priority, a series that `other` keeps for longer.
// It cannot if each longer rule of `other` loses to the same selector there too.
bool MayShortenByPriority(const RetentionPolicy& policy, const RetentionPolicy& other) {
  if (policy.rules.empty()) return false;
  const uint32_t lowest = std::ranges::min(policy.rules, {}, &RetentionRule::priority).priority;
  return std::ranges::any_of(policy.rules, [&](const RetentionRule& rule) {
    if (rule.priority == lowest) return false;
    const std::string text = FormatSelector(rule.selector);
    const auto twin = std::ranges::find_if(other.rules, [&](const RetentionRule& one) {
      return IsAtLeast(rule.keep_ms, one.keep_ms) && FormatSelector(one.selector) == text;
    });
    return std::ranges::any_of(other.rules, [&](const RetentionRule& longer) {
      return !IsAtLeast(rule.keep_ms, longer.keep_ms) &&
             (twin == other.rules.end() || longer.priority >= twin->priority);
    });
  });
}

}  // namespace

bool HasSameAges(const RetentionPolicy& a, const RetentionPolicy& b) {
  const auto is_same = [](const RetentionRule& x, const RetentionRule& y) {
    return x.keep_ms == y.keep_ms && x.priority == y.priority &&
           FormatSelector(x.selector) == FormatSelector(y.selector);
  };
  return a.keep_ms == b.keep_ms && std::ranges::equal(a.rules, b.rules, is_same);
}

uint64_t HashOfAges(const RetentionPolicy& policy) {
  std::string text = Cat(policy.keep_ms);
  for (const RetentionRule& rule : policy.rules)
    text += Cat(" ", FormatSelector(rule.selector), rule.keep_ms, " ", rule.priority);
  return XXH3_64bits(text.data(), text.size());
}

bool KeepsAllOf(const RetentionPolicy& policy, const RetentionPolicy& other) {
  if (HasSameAges(policy, other)) return IsAtLeast(policy.max_bytes, other.max_bytes);
  if (MayShortenByPriority(policy, other)) return false;
  // Under a size limit, series that the other's rules remove would push out older data.
  if (policy.max_bytes != 0 && !other.rules.empty()) return false;
  const auto is_kept_as_long = [&](const RetentionRule& rule) {
    return HasRule(policy, rule.selector, rule.keep_ms) ||
           KeepsEverySeriesFor(policy, rule.keep_ms);
  };
  // A series that none of the other's rules match may fall under one of ours.
  const auto spares_the_default = [&](const RetentionRule& rule) {
    return IsAtLeast(rule.keep_ms, other.keep_ms) || HasRule(other, rule.selector, 1);
  };
  return IsAtLeast(policy.max_bytes, other.max_bytes) && IsAtLeast(policy.keep_ms, other.keep_ms) &&
         std::ranges::all_of(other.rules, is_kept_as_long) &&
         std::ranges::all_of(policy.rules, spares_the_default);
}

void ChangeRetention(RetentionPolicy policy, int64_t grace_ms, int64_t now_ms, Manifest& manifest) {
  RetentionState& state = manifest.retention;
  CountDownGrace(now_ms, state);
  // The new policy may have room for old samples again.
  if (!KeepsAllOf(state.policy, policy)) manifest.size_cutoff = kMinTime;
  if (grace_ms > 0) state.previous.push_back({std::move(state.policy), grace_ms});
  state.policy = std::move(policy);
  std::erase_if(state.previous, [&](const PreviousPolicy& previous) {
    return KeepsAllOf(state.policy, previous.policy);
  });
}

void CountDownGrace(int64_t now_ms, RetentionState& state) {
  const int64_t gap_ms = WrappingSub(now_ms, std::exchange(state.counted_at_ms, now_ms));
  for (PreviousPolicy& previous : state.previous)
    previous.grace_left_ms -= std::clamp<int64_t>(gap_ms, 0, kMaxCountedGapMs);
  std::erase_if(state.previous,
                [](const PreviousPolicy& previous) { return previous.grace_left_ms <= 0; });
}

bool IsGraceCountDue(const RetentionState& state, int64_t now_ms) {
  return !state.previous.empty() &&
         (now_ms < state.counted_at_ms || now_ms >= FirstGraceEnd(state) ||
          now_ms >= SaturatingAdd(state.counted_at_ms, kGraceCountIntervalMs));
}

int64_t FirstGraceEnd(const RetentionState& state) {
  const auto first = std::ranges::min_element(state.previous, {}, &PreviousPolicy::grace_left_ms);
  return SaturatingAdd(state.counted_at_ms, first->grace_left_ms);
}

}  // namespace millrace::db
