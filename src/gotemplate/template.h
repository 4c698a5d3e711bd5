#pragma once

// The templates of alerts' labels and annotations: Go's text/template language, with Prometheus's
// functions and variables.
//
//   MR_ASSIGN(const Template summary, Template::Parse("__alert_Down", "{{ $labels.job }} down"));
//   MR_ASSIGN(const std::string text, summary.Expand({.labels = labels, .value = 0}));

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

#include "model/labels.h"
#include "promql/histogram/float_histogram.h"

namespace millrace::gotemplate {

// One series of the answer to a template's `query`.
struct Sample {
  Labels labels;
  double value = 0;
  std::shared_ptr<const promql::FloatHistogram> histogram;  // If set, it is the value.
};

// Evaluates an instant query at the time of the expansion. A scalar is a sample without labels.
using QueryFunction = std::function<absl::StatusOr<std::vector<Sample>>(std::string_view query)>;

// Bounds on one expansion.
struct Limits {
  size_t text_bytes = 1 << 20;     // The result, and each string on the way to it.
  size_t memory_bytes = 64 << 20;  // All strings and answers that were made, freed or not.
  int64_t steps = 1'000'000;       // Actions, calls and turns of loops.
  int64_t time_ms = 10'000;        // Checked between steps, so a query needs its own deadline.
  int queries = 1000;
  // A regular expression's instructions times the bytes that it searches. A search cannot be
  // interrupted, and may take that many steps.
  size_t search_steps = 100'000'000;
};

// What a template can see. All of it is borrowed for the call.
struct Context {
  LabelsView labels;                                  // $labels
  double value = 0;                                   // $value
  const promql::FloatHistogram* histogram = nullptr;  // If set, it is $value.
  LabelsView external_labels;                         // $externalLabels
  std::string_view external_url;                      // $externalURL, externalURL and pathPrefix
  int64_t time_ms = 0;                                // now
  QueryFunction query;                                // If empty, `query` fails.
  Limits limits;
};

struct Program;

// Immutable, cheap to copy, and thread-safe.
class Template {
 public:
  // Expands to nothing.
  Template() = default;

  // Returns InvalidArgument with the line within `text`. `name` appears in errors; Prometheus uses
  // "__alert_" and the alert's name.
  static absl::StatusOr<Template> Parse(std::string_view name, std::string_view text);

  // The result is valid UTF-8. Returns OutOfRange at a limit, the error of a failed query with its
  // code, and otherwise InvalidArgument.
  absl::StatusOr<std::string> Expand(const Context& context) const;

  // The same, but an error becomes the text "<error expanding template: ...>", as in Prometheus.
  std::string ExpandOrExplain(const Context& context) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace millrace::gotemplate
