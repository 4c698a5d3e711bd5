#include "gotemplate/value.h"

#include "base/text.h"

namespace millrace::gotemplate {

std::string_view TypeName(const Value& value) {
  constexpr std::string_view kOfIntegers[] = {"int",           "int32",      "int64",       "uint8",
                                              "time.Duration", "time.Month", "time.Weekday"};
  constexpr std::string_view kOfValues[] = {"<nil>",
                                            "bool",
                                            "int",
                                            "float64",
                                            "string",
                                            "time.Time",
                                            "map[string]string",
                                            "template.queryResult",
                                            "*template.sample",
                                            "*histogram.FloatHistogram",
                                            "map[string]interface {}",
                                            "struct"};
  static_assert(std::size(kOfValues) == std::variant_size_v<Value>);
  const auto* integer = std::get_if<Integer>(&value);
  return integer != nullptr ? kOfIntegers[integer->type] : kOfValues[value.index()];
}

bool IsTrue(const Value& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return *truth;
  if (const auto* integer = std::get_if<Integer>(&value)) return integer->number != 0;
  if (const auto* number = std::get_if<double>(&value)) return *number != 0;
  if (const auto* text = std::get_if<std::string_view>(&value)) return !text->empty();
  if (const auto* labels = std::get_if<LabelsView>(&value)) return !labels->empty();
  if (const auto* samples = std::get_if<Samples>(&value)) return !samples->empty();
  if (const auto* map = std::get_if<const ArgumentMap*>(&value)) return !(*map)->entries.empty();
  return !std::holds_alternative<Nil>(value);
}

Value ValueOf(const Sample& sample) {
  return sample.histogram != nullptr ? Value(sample.histogram.get()) : Value(sample.value);
}

Value ValueOf(const Context& context) {
  return context.histogram != nullptr ? Value(context.histogram) : Value(context.value);
}

std::optional<Value> LookUp(const Value& map, std::string_view key) {
  if (const auto* labels = std::get_if<LabelsView>(&map)) return LabelValue(*labels, key);
  const auto* arguments = std::get_if<const ArgumentMap*>(&map);
  if (arguments == nullptr) return std::nullopt;
  const auto found = (*arguments)->entries.find(key);
  return found != (*arguments)->entries.end() ? found->second : Value();
}

std::vector<std::pair<std::string_view, Value>> MembersOf(const Value& value) {
  std::vector<std::pair<std::string_view, Value>> members;
  if (const auto* labels = std::get_if<LabelsView>(&value)) {
    for (const LabelView& label : *labels) members.emplace_back(label.name, label.value);
  } else if (const auto* map = std::get_if<const ArgumentMap*>(&value)) {
    members.assign((*map)->entries.begin(), (*map)->entries.end());
  } else if (const auto* sample = std::get_if<const Sample*>(&value)) {
    members = {{"Labels", (*sample)->labels.view()}, {"Value", ValueOf(**sample)}};
  } else if (const auto* context = std::get_if<const Context*>(&value)) {
    members = {{"Labels", (*context)->labels},
               {"ExternalLabels", (*context)->external_labels},
               {"ExternalURL", (*context)->external_url},
               {"Value", ValueOf(**context)}};
  } else if (const auto* histogram = std::get_if<const promql::FloatHistogram*>(&value)) {
    members = {{"Schema", Integer{(*histogram)->schema, Integer::kInt32}},
               {"ZeroThreshold", (*histogram)->zero_threshold},
               {"ZeroCount", (*histogram)->zero_count},
               {"Count", (*histogram)->count},
               {"Sum", (*histogram)->sum}};
  }
  return members;
}

absl::Status WrongType(std::string_view expected, const Value& got) {
  return absl::InvalidArgumentError(Cat("expected ", expected, "; got ", TypeName(got)));
}

}  // namespace millrace::gotemplate
