#include "notifier/relabel.h"

#include <algorithm>

#include <openssl/evp.h>

#include "base/text.h"
#include "model/letter_case.h"
#include "model/regex_replacement.h"

namespace millrace::notifier {
namespace {

std::string ValueIn(const LabelMap& labels, const std::string& name) {
  const auto found = labels.find(name);
  return found != labels.end() ? found->second : "";
}

// The second half of the MD5 sum, as in Prometheus, so that both shard alike.
uint64_t ShardHash(std::string_view text) {
  char sum[EVP_MAX_MD_SIZE] = {};
  EVP_Digest(text.data(), text.size(), reinterpret_cast<unsigned char*>(sum), nullptr, EVP_md5(),
             nullptr);
  return __builtin_bswap64(Load<uint64_t>(sum + 8));
}

bool ApplyRule(const RelabelRule& rule, LabelMap& labels) {
  std::string source;
  for (size_t i = 0; i < rule.source_labels.size(); ++i)
    source += Cat(i == 0 ? "" : rule.separator, ValueIn(labels, rule.source_labels[i]));
  RegexGroups groups;
  const auto matches = [&](std::string_view text) {
    return FindGroups(*rule.regex, text, 0, groups);
  };
  const auto expand = [&](std::string_view replacement) {
    std::string text;
    RegexReplacement(*rule.regex, replacement).Append(groups, SIZE_MAX, text);
    return text;
  };
  switch (rule.action) {
    case RelabelRule::kKeep:
    case RelabelRule::kDrop:
      return matches(source) == (rule.action == RelabelRule::kKeep);
    case RelabelRule::kKeepEqual:
    case RelabelRule::kDropEqual:
      return (ValueIn(labels, rule.target_label) == source) ==
             (rule.action == RelabelRule::kKeepEqual);
    case RelabelRule::kReplace:
      if (matches(source)) SetLabel(labels, expand(rule.target_label), expand(rule.replacement));
      break;
    case RelabelRule::kLowercase:
      SetLabel(labels, rule.target_label, ToLowerCase(source));
      break;
    case RelabelRule::kUppercase:
      SetLabel(labels, rule.target_label, ToUpperCase(source));
      break;
    case RelabelRule::kHashMod:
      SetLabel(labels, rule.target_label, Cat(ShardHash(source) % rule.modulus));
      break;
    case RelabelRule::kLabelMap:
      for (const auto& [name, value] : LabelMap(labels)) {
        if (matches(name)) SetLabel(labels, expand(rule.replacement), value);
      }
      break;
    case RelabelRule::kLabelDrop:
    case RelabelRule::kLabelKeep:
      std::erase_if(labels, [&](const auto& label) {
        return matches(label.first) == (rule.action == RelabelRule::kLabelDrop);
      });
      break;
  }
  return true;
}

}  // namespace

void SetLabel(LabelMap& labels, const std::string& name, std::string value) {
  if (value.empty()) {
    labels.erase(name);
  } else if (!name.empty()) {
    labels[name] = std::move(value);
  }
}

bool Relabel(std::span<const RelabelRule> rules, LabelMap& labels) {
  return std::ranges::all_of(rules,
                             [&](const RelabelRule& rule) { return ApplyRule(rule, labels); });
}

}  // namespace millrace::notifier
