#include "gotemplate/workspace.h"

#include "base/text.h"
#include "model/regex_scope.h"

namespace millrace::gotemplate {
namespace {

constexpr size_t kBytesPerObject = 96;  // With its node and the allocator's share.

}  // namespace

Workspace::Workspace(const Context& context)
    : context_(context),
      deadline_(std::chrono::steady_clock::now() +
                std::chrono::milliseconds(context.limits.time_ms)) {}

absl::Status Workspace::Step(size_t count) {
  const Limits& limits = context_.limits;
  steps_ += static_cast<int64_t>(count);
  if (steps_ > limits.steps)
    return absl::OutOfRangeError(Cat("the template takes more than ", limits.steps, " steps"));
  if (std::chrono::steady_clock::now() <= deadline_) return absl::OkStatus();
  return absl::OutOfRangeError(
      Cat("the template takes longer than ", FormatDuration(limits.time_ms)));
}

absl::Status Workspace::CheckTextSize(size_t bytes) const {
  if (bytes <= max_text_bytes()) return absl::OkStatus();
  return absl::OutOfRangeError(Cat("a text is longer than ", max_text_bytes(), " bytes"));
}

absl::Status Workspace::Charge(size_t bytes) {
  bytes_ += bytes + kBytesPerObject;
  if (bytes_ <= context_.limits.memory_bytes) return absl::OkStatus();
  return absl::OutOfRangeError(
      Cat("the template needs more than ", context_.limits.memory_bytes, " bytes of memory"));
}

absl::StatusOr<Value> Workspace::Keep(std::string text) {
  MR_TRY(CheckTextSize(text.size()));
  MR_TRY(Charge(text.capacity()));
  return Value(std::string_view(texts_.emplace_front(std::move(text))));
}

absl::StatusOr<Value> Workspace::Keep(ArgumentMap map) {
  MR_TRY(Charge(map.entries.size() * kBytesPerObject));
  return Value(&maps_.emplace_front(std::move(map)));
}

absl::StatusOr<Value> Workspace::Query(std::string_view query) {
  if (!context_.query) return absl::InvalidArgumentError("no query can be made here");
  if (++queries_ > context_.limits.queries) {
    return absl::OutOfRangeError(
        Cat("the template makes more than ", context_.limits.queries, " queries"));
  }
  MR_ASSIGN(answers_.emplace_front(), context_.query(query));
  std::vector<const Sample*>& order = orders_.emplace_front();
  for (const Sample& sample : answers_.front()) {
    size_t bytes = sample.histogram != nullptr ? promql::MemoryBytes(*sample.histogram) : 0;
    for (const LabelView& label : sample.labels.view())
      bytes += sizeof(label) + label.name.size() + label.value.size();
    MR_TRY(Charge(bytes));
    order.push_back(&sample);
  }
  return Value(Samples(order));
}

absl::StatusOr<const RE2*> Workspace::Regex(std::string_view pattern, std::string_view text) {
  constexpr size_t kMaxKept = 8;
  auto found = regexes_.find(pattern);
  if (found == regexes_.end()) {
    if (regexes_.size() == kMaxKept) regexes_.clear();
    const RegexScope scope;
    // Unlike in PromQL, a dot does not match a newline.
    MR_ASSIGN(std::unique_ptr<RE2> regex, CompileRegex(Cat("(?-s)", pattern)));
    found = regexes_.emplace(pattern, std::move(regex)).first;
  }
  const RE2* const regex = found->second.get();
  // Each thread of a search has a copy of the groups' positions.
  const size_t per_byte = static_cast<size_t>(regex->ProgramSize()) *
                          (1 + static_cast<size_t>(regex->NumberOfCapturingGroups()) / 16);
  if (per_byte * text.size() <= context_.limits.search_steps) return regex;
  return absl::OutOfRangeError(
      Cat("the regular expression is too large for a text of ", text.size(), " bytes"));
}

}  // namespace millrace::gotemplate
