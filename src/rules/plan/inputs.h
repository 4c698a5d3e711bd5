#pragma once

// Works out, from a rule's syntax, which samples each of its steps reads.

#include <span>
#include <string_view>
#include <vector>

#include "model/matcher.h"
#include "rules/options.h"
#include "rules/spec.h"

namespace millrace::rules {

// What one selector reads. For rate(x[5m] offset 1h), from 65 to 60 minutes before the step.
struct Input {
  Selector selector;  // With the matcher of the rule's tenant.
  TimeRange reach;    // Relative to the step, unless @ has fixed it.
  bool is_fixed = false;

  // The steps that read any of `times` lie in this range.
  TimeRange StepsReading(TimeRange times) const;
  TimeRange TimesReadBy(TimeRange steps) const {
    return is_fixed ? reach : TimeRange{steps.min + reach.min, steps.max + reach.max};
  }
};

struct Inputs {
  std::vector<Input> all;
  // A range query would give other answers, as with `@ end()`.
  bool needs_instant_queries = false;
  // A range query may give other last bits, and the engine does not report it.
  bool rounds_by_range = false;
};

Inputs FindInputs(const RuleSpec& rule, std::string_view tenant, const Options& options);

// Matches every series that the rule may write under `name`.
Selector OutputSelector(const RuleSpec& rule, std::string_view name, std::string_view tenant);

// False only if no series can match both.
bool MayOverlap(std::span<const Matcher> a, std::span<const Matcher> b);
// True only if every series that matches `narrow` matches `wide`.
bool Implies(std::span<const Matcher> narrow, std::span<const Matcher> wide);

// The metric name that the selector requires with =, or an empty text.
std::string_view ExactName(std::span<const Matcher> selector);

}  // namespace millrace::rules
