#include "api/rules/file_owner.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/text.h"
#include "model/tenant_label.h"

namespace millrace::api {
namespace {

using RuleTexts = std::set<std::tuple<std::string_view, std::string_view, std::string_view>>;

void AddRuleTexts(const rules::GroupSpec& group, RuleTexts& texts) {
  for (const rules::RuleSpec& rule : group.rules) texts.emplace(group.name, rule.name, rule.query);
}

// Those for whom the server runs all of the rules. The empty name is the whole store.
std::vector<std::string_view> OwnersOf(std::span<const rules::GroupSpec> sent,
                                       const rules::Plan& live) {
  RuleTexts wanted;
  for (const rules::GroupSpec& group : sent) AddRuleTexts(group, wanted);
  std::map<std::string_view, RuleTexts> loaded;
  for (const rules::Group& group : live.groups())
    AddRuleTexts(group.spec, loaded[group.spec.tenant]);
  std::vector<std::string_view> owners;
  for (const auto& [tenant, texts] : loaded) {
    if (std::ranges::includes(texts, wanted)) owners.push_back(tenant);
  }
  return owners;
}

// Whether the tenant, or any if the name is empty, has rules or series.
absl::StatusOr<bool> HasTenant(std::string_view name, const rules::Plan& live,
                               const storage::Queryable& stored,
                               const storage::ReadContext& context) {
  const auto is_its = [name](const rules::Group& group) {
    return name.empty() ? !group.spec.tenant.empty() : group.spec.tenant == name;
  };
  if (std::ranges::any_of(live.groups(), is_its)) return true;
  Selector series;
  if (!name.empty()) {
    MR_ASSIGN(Matcher matcher, Matcher::Create(MatchType::kEqual, kTenantLabel, name));
    series.push_back(std::move(matcher));
  }
  MR_ASSIGN(const std::vector<std::string> found,
            stored.LookUpLabels({kTenantLabel, series, TimeRange(), 1}, context));
  return !found.empty();
}

}  // namespace

absl::Status CheckOwner(const Parameters& parameters, std::span<const rules::GroupSpec> sent,
                        const rules::Plan& live, const storage::Queryable& stored,
                        const storage::ReadContext& context) {
  const std::string_view tenant = parameters.Get("tenant");
  MR_ASSIGN(const bool is_whole_store, parameters.GetBool("whole_store"));
  if (is_whole_store)
    return tenant.empty() ? absl::OkStatus() : BadParameter("tenant", "whole_store excludes it");
  if (!tenant.empty()) {
    MR_ASSIGN(const bool is_known, HasTenant(tenant, live, stored, context));
    if (is_known) return absl::OkStatus();
    return BadParameter("tenant", Cat(Quote(tenant), " has no series and no rules here"));
  }
  const std::vector<std::string_view> owners = OwnersOf(sent, live);
  if (owners.size() == 1 && owners[0].empty()) return absl::OkStatus();
  MR_ASSIGN(const bool has_tenants, HasTenant("", live, stored, context));
  if (!has_tenants) return absl::OkStatus();
  return BadParameter(
      "tenant", Cat(owners.empty() ? "the server has tenants"
                                   : Cat("the server runs these rules for ", Quote(owners.back())),
                    "; say whose the files are, with --tenant or --whole-store (in the API, "
                    "tenant or whole_store=true)"));
}

}  // namespace millrace::api
