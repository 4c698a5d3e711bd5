#pragma once

#include <chrono>
#include <forward_list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gotemplate/value.h"
#include "model/regex_replacement.h"

namespace millrace::gotemplate {

// Owns what one expansion makes, and enforces its limits. Reaching one is OutOfRange.
class Workspace {
 public:
  // `context` must outlive the workspace.
  explicit Workspace(const Context& context);

  const Context& context() const { return context_; }
  size_t max_text_bytes() const { return context_.limits.text_bytes; }

  absl::Status Step(size_t count = 1);
  absl::Status CheckTextSize(size_t bytes) const;

  absl::StatusOr<Value> Keep(std::string text);
  absl::StatusOr<Value> Keep(ArgumentMap map);
  absl::StatusOr<Value> Query(std::string_view query);

  // For a search of `text`. Valid until the next call.
  absl::StatusOr<const RE2*> Regex(std::string_view pattern, std::string_view text);

 private:
  absl::Status Charge(size_t bytes);

  const Context& context_;
  const std::chrono::steady_clock::time_point deadline_;
  int64_t steps_ = 0;
  size_t bytes_ = 0;
  int queries_ = 0;
  std::forward_list<std::string> texts_;
  std::forward_list<ArgumentMap> maps_;
  std::forward_list<std::vector<Sample>> answers_;
  std::forward_list<std::vector<const Sample*>> orders_;
  std::map<std::string_view, std::unique_ptr<RE2>> regexes_;
};

}  // namespace millrace::gotemplate
