#include "api/tenants/request_scope.h"

#include <map>
#include <vector>

#include "api/parameters.h"
#include "api/tenants/scope_parameters.h"
#include "base/text.h"
#include "model/regex_scope.h"
#include "promql/parser/parser.h"

namespace millrace::api {
namespace {

// Each selection is repeated for each filter, and the filters are compiled on an I/O thread.
absl::Status CheckScopeSize(std::string_view name, const std::vector<std::string_view>& texts) {
  constexpr size_t kMaxValues = 100;
  constexpr size_t kMaxBytes = 64 << 10;
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  if (texts.size() <= kMaxValues && bytes <= kMaxBytes) return absl::OkStatus();
  return BadParameter(name,
                      Cat("the limit is ", kMaxValues, " values of ", kMaxBytes, " bytes in all"));
}

absl::StatusOr<std::vector<LabelView>> ParseExtraLabels(
    const std::vector<std::string_view>& texts) {
  MR_TRY(CheckScopeSize(kExtraLabel, texts));
  std::vector<LabelView> labels;
  for (const std::string_view text : texts) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string_view::npos || !IsValidUtf8(text))
      return BadParameter(kExtraLabel, Cat(Quote(text.substr(0, 80)), " is not name=value"));
    labels.push_back({text.substr(0, equals), text.substr(equals + 1)});
  }
  return labels;
}

std::vector<std::string_view> FilterTexts(const Parameters& parameters) {
  std::vector<std::string_view> texts = parameters.GetAll(kExtraFilters);
  for (const std::string_view text : parameters.GetAll(kPlainExtraFilters)) texts.push_back(text);
  return texts;
}

// A series must have all the labels, and match one of the selectors.
absl::StatusOr<std::vector<Selector>> ParseFilters(const std::vector<std::string_view>& label_texts,
                                                   const std::vector<std::string_view>& texts) {
  MR_ASSIGN(const std::vector<LabelView> labels, ParseExtraLabels(label_texts));
  MR_TRY(CheckScopeSize(kExtraFilters, texts));
  std::vector<Selector> filters;
  for (const std::string_view text : texts) {
    MR_ASSIGN(filters.emplace_back(), InParameter(kExtraFilters, promql::ParseSelector(text)));
  }
  if (filters.empty() && !labels.empty()) filters.emplace_back();
  for (const auto& [name, value] : labels) {
    MR_ASSIGN(const Matcher matcher, Matcher::Create(MatchType::kEqual, name, value));
    for (Selector& filter : filters) filter.push_back(matcher);
  }
  return filters;
}

}  // namespace

absl::StatusOr<tenancy::Scope> ScopeOfRead(const http::RequestView& request, BodyKind body) {
  Parameters anywhere;
  if (body == BodyKind::kMayBeForm && !request.body.empty()) {
    MR_ASSIGN(anywhere, Parameters::FromFormAndQuery(request));
  }
  MR_ASSIGN(const Parameters in_url, Parameters::FromQuery(request));
  std::vector<std::string_view> labels = in_url.GetAll(kExtraLabel);
  if (labels.empty()) labels = anywhere.GetAll(kExtraLabel);
  std::vector<std::string_view> texts = FilterTexts(in_url);
  if (texts.empty()) texts = FilterTexts(anywhere);
  const RegexScope regexes;
  MR_ASSIGN(std::vector<Selector> filters, ParseFilters(labels, texts));
  return tenancy::Scope::Create(request.tenants, std::move(filters));
}

absl::StatusOr<tenancy::WriteOrigin> OriginOfWrite(const http::RequestView& request,
                                                   tenancy::Accounts& accounts) {
  tenancy::WriteOrigin origin;
  if (!request.tenants.empty()) {
    origin.tenant = request.tenants.front();
    origin.account = &accounts.Of(origin.tenant);
  }
  if (request.query.empty()) return origin;
  MR_ASSIGN(const Parameters parameters, Parameters::FromQuery(request));
  MR_ASSIGN(std::vector<LabelView> labels, ParseExtraLabels(parameters.GetAll(kExtraLabel)));
  // As in VictoriaMetrics, an empty value sets nothing, and of two with one name the last wins.
  std::map<std::string_view, std::string_view> by_name;
  for (const auto& [name, value] : labels) {
    if (!value.empty()) by_name[name] = value;
  }
  labels.clear();
  for (const auto& [name, value] : by_name) labels.push_back({name, value});
  origin.extra_labels.Assign(labels);
  return origin;
}

}  // namespace millrace::api
