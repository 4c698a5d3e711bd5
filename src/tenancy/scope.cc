#include "tenancy/scope.h"

#include <algorithm>

#include <re2/re2.h>

#include "base/text.h"
#include "model/selector_text.h"
#include "model/tenant_label.h"

namespace millrace::tenancy {
namespace {

absl::StatusOr<Matcher> MatcherOfTenants(std::span<const std::string> tenants) {
  if (tenants.size() == 1) return Matcher::Create(MatchType::kEqual, kTenantLabel, tenants.front());
  std::string any;
  for (const std::string& tenant : tenants)
    any += Cat(any.empty() ? "" : "|", RE2::QuoteMeta(tenant));
  return Matcher::Create(MatchType::kRegex, kTenantLabel, any);
}

}  // namespace

Selector Both(std::span<const Matcher> a, std::span<const Matcher> b) {
  Selector both(a.begin(), a.end());
  both.insert(both.end(), b.begin(), b.end());
  return both;
}

absl::StatusOr<Scope> Scope::Create(std::span<const std::string> tenants,
                                    std::vector<Selector> filters) {
  Scope scope;
  scope.tenants_.assign(tenants.begin(), tenants.end());
  scope.has_filters_ = !filters.empty();
  scope.any_of_ = std::move(filters);
  if (!tenants.empty()) {
    MR_ASSIGN(const Matcher of_tenants, MatcherOfTenants(tenants));
    if (scope.any_of_.empty()) scope.any_of_.emplace_back();
    for (Selector& selector : scope.any_of_) selector.push_back(of_tenants);
  }
  // Each text has its length before it, so no value can pass for the end of a selector.
  for (const Selector& selector : scope.any_of_) {
    for (const Matcher& matcher : selector) {
      scope.key_ += Cat(matcher.name().size(), ":", matcher.name(), NameOf(matcher.type()),
                        matcher.value().size(), ":", matcher.value());
    }
    scope.key_ += ';';
  }
  return scope;
}

absl::StatusOr<std::vector<Selector>> Scope::Narrow(std::span<const Selector> selectors) const {
  constexpr size_t kMaxBytes = 32 << 20;
  if (is_whole_store()) return std::vector(selectors.begin(), selectors.end());
  if (selectors.empty()) return any_of_;
  std::vector<Selector> narrowed;
  size_t bytes = 0;
  for (const Selector& selector : selectors) {
    for (const Selector& own : any_of_) {
      for (const Matcher& matcher : narrowed.emplace_back(Both(selector, own)))
        bytes += sizeof(matcher) + matcher.name().size() + matcher.value().size();
      if (bytes > kMaxBytes) {
        return absl::InvalidArgumentError(
            "there are too many selectors to combine each with the tenants and extra_filters[]");
      }
    }
  }
  return narrowed;
}

bool Scope::HasAllOf(std::string_view tenant) const {
  return is_whole_store() || (!has_filters_ && std::ranges::binary_search(tenants_, tenant));
}

bool Scope::MayHaveSomeOf(std::string_view tenant) const {
  const auto admits = [tenant](const Matcher& matcher) {
    return matcher.name() != kTenantLabel || matcher.Matches(tenant);
  };
  return is_whole_store() || std::ranges::any_of(any_of_, [&](const Selector& selector) {
           return std::ranges::all_of(selector, admits);
         });
}

bool Scope::Covers(const Scope& other) const {
  if (is_whole_store() || (key_ == other.key_ && tenants_ == other.tenants_)) return true;
  return !has_filters_ && !other.tenants_.empty() &&
         std::ranges::includes(tenants_, other.tenants_);
}

}  // namespace millrace::tenancy
