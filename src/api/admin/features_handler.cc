// /api/v1/features, with Prometheus's categories and names. Those of scraping and templates are
// left out.

#include "api/json_object.h"
#include "api/query/query_call.h"
#include "promql/parser/ast.h"
#include "promql/parser/signatures.h"

namespace millrace::api {
namespace {

JsonObject AlwaysOn(std::initializer_list<std::string_view> names) {
  JsonObject features;
  for (const std::string_view name : names) features.Bool(name, true);
  return features;
}

JsonObject ApiFeatures(const QuerySettings& options) {
  return AlwaysOn({"exclude_alerts", "label_values_match", "openapi_3.1", "otlp_write_receiver",
                   "query_stats", "query_warnings", "remote_write_receiver", "time_range_labels",
                   "time_range_series"})
      .Bool("admin", options.serves_admin)
      .Bool("lifecycle", false);
}

JsonObject SyntaxFeatures(const promql::QueryFeatures& enabled) {
  return AlwaysOn({"at_modifier", "bool", "by", "duration_expr", "group_left", "group_right",
                   "ignoring", "negative_offset", "offset", "on", "per_query_lookback_delta",
                   "subqueries", "without"})
      .Bool("anchored", enabled.extended_range_selectors)
      .Bool("smoothed", enabled.extended_range_selectors)
      .Bool("fill", enabled.fill_modifiers)
      .Bool("fill_left", enabled.fill_modifiers)
      .Bool("fill_right", enabled.fill_modifiers)
      .Bool("delayed_name_removal", enabled.delayed_name_removal)
      .Bool("per_step_stats", enabled.per_step_stats)
      .Bool("type_and_unit_labels", enabled.type_and_unit_labels);
}

JsonObject FunctionFeatures(const promql::QueryFeatures& enabled) {
  JsonObject features;
  for (const promql::FunctionSignature& function : promql::AllFunctions())
    features.Bool(function.name, !function.experimental || enabled.experimental_functions);
  return features;
}

JsonObject OperatorFeatures(const promql::QueryFeatures& enabled) {
  JsonObject features = AlwaysOn({"=~", "!~", "@"});
  for (int i = 0; i <= static_cast<int>(promql::Operator::kUnless); ++i)
    features.Bool(promql::NameOf(static_cast<promql::Operator>(i)), true);
  for (int i = 0; i <= static_cast<int>(promql::Aggregator::kCountValues); ++i) {
    const auto aggregator = static_cast<promql::Aggregator>(i);
    features.Bool(promql::NameOf(aggregator),
                  !promql::IsExperimental(aggregator) || enabled.experimental_functions);
  }
  return features;
}

}  // namespace

absl::Status AnswerFeatures(const QueryCall& call) {
  const promql::QueryFeatures& enabled = call.options.parse.features;
  JsonObject features;
  features.Json("api", ApiFeatures(call.options))
      .Json("prometheus", AlwaysOn({"server_mode"}).Bool("agent_mode", false))
      .Json("promql", SyntaxFeatures(enabled))
      .Json("promql_functions", FunctionFeatures(enabled))
      .Json("promql_operators", OperatorFeatures(enabled))
      .Json("rules", AlwaysOn({"keep_firing_for", "query_offset"}))
      .Json("tsdb", AlwaysOn({"exemplar_storage", "native_histograms", "st_storage"}));
  return call.Succeed(features);
}

}  // namespace millrace::api
