#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace re2 {
class RE2;
}

namespace millrace::notifier {

// No value is empty.
using LabelMap = std::map<std::string, std::string>;

// An entry of Prometheus's relabel_configs.
struct RelabelRule {
  enum Action : uint8_t {
    kReplace,
    kKeep,
    kDrop,
    kKeepEqual,
    kDropEqual,
    kHashMod,
    kLabelMap,
    kLabelDrop,
    kLabelKeep,
    kLowercase,
    kUppercase
  };

  Action action = kReplace;
  std::vector<std::string> source_labels;
  std::string separator = ";";
  std::string pattern = "(.*)";
  std::shared_ptr<const re2::RE2> regex;  // The pattern, anchored. Never null.
  uint64_t modulus = 0;                   // Not 0 for kHashMod.
  std::string target_label;
  std::string replacement = "$1";
};

// An empty value removes the label.
void SetLabel(LabelMap& labels, const std::string& name, std::string value);

// Returns false if a rule drops the labels.
bool Relabel(std::span<const RelabelRule> rules, LabelMap& labels);

}  // namespace millrace::notifier
