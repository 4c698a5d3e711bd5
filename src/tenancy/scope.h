#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "model/matcher.h"

namespace millrace::tenancy {

// The series that one request may see: those of its tenants, if it has any, that also match one of
// its filters, if it has any.
class Scope {
 public:
  // The whole store.
  Scope() = default;
  // `tenants` are sorted and distinct.
  static absl::StatusOr<Scope> Create(std::span<const std::string> tenants,
                                      std::vector<Selector> filters);

  bool is_whole_store() const { return any_of_.empty(); }
  bool has_filters() const { return has_filters_; }
  std::span<const std::string> tenants() const { return tenants_; }
  // A series is in the scope if it matches one of these. Empty for the whole store.
  std::span<const Selector> any_of() const { return any_of_; }
  // Scopes with equal keys have the same series. Empty for the whole store.
  const std::string& key() const { return key_; }

  // Selectors for the series of the scope that match one of `selectors`. In both lists, none stands
  // for every series.
  absl::StatusOr<std::vector<Selector>> Narrow(std::span<const Selector> selectors) const;

  // Whether the scope has every series of `tenant`, or some of them. An empty name stands for the
  // series without a tenant.
  bool HasAllOf(std::string_view tenant) const;
  bool MayHaveSomeOf(std::string_view tenant) const;
  // True only if the scope has every series of `other`.
  bool Covers(const Scope& other) const;

 private:
  std::vector<std::string> tenants_;
  bool has_filters_ = false;
  std::vector<Selector> any_of_;
  std::string key_;
};

// The matchers of both.
Selector Both(std::span<const Matcher> a, std::span<const Matcher> b);

}  // namespace millrace::tenancy
