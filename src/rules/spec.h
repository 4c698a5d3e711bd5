#pragma once

// Rules as their files give them. config/rule_file.h reads those.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gotemplate/template.h"
#include "model/labels.h"
#include "model/time.h"
#include "promql/parser/ast.h"

namespace millrace::rules {

struct RuleSpec {
  bool is_alert = false;
  std::string name;
  std::string text;   // Of the expression, as it was written.
  std::string query;  // The same in its canonical spelling.
  std::shared_ptr<const promql::Expr> expr;
  Labels labels;  // With the group's. Sorted. An empty value removes the label from a result.

  // The rest is for alerts.
  Labels annotations;
  std::vector<gotemplate::Template> label_templates;       // One for each of `labels`.
  std::vector<gotemplate::Template> annotation_templates;  // One for each of `annotations`.
  int64_t for_ms = 0;
  int64_t keep_firing_ms = 0;
};

struct GroupSpec {
  std::string name;
  std::string file;
  std::string tenant;  // Empty for the whole store.
  int64_t interval_ms = kMinuteMs;
  int64_t offset_ms = 0;
  uint64_t limit = 0;  // On the series or alerts of each rule. 0 is none.
  std::vector<RuleSpec> rules;
};

// The `global` key of the config file.
struct Globals {
  int64_t interval_ms = kMinuteMs;
  int64_t offset_ms = 30 * kSecondMs;  // Remote write lags.
  Labels external_labels;

  friend bool operator==(const Globals&, const Globals&) = default;
};

}  // namespace millrace::rules
