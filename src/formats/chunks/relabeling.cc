#include "formats/chunks/relabeling.h"

#include <algorithm>

#include "base/fingerprint.h"
#include "base/text.h"
#include "storage/dedup/replica_labels.h"

namespace millrace::formats {
namespace {

void AppendLabelKey(LabelView label, std::string& key) {
  for (const std::string_view text : {label.name, label.value})
    key.append(std::to_string(text.size())).append(":").append(text);
}

}  // namespace

std::string Relabeling::Describe() const {
  std::string text;
  for (const std::string& name : dropped) text += Cat(" -", Quote(name));
  for (const auto& [name, value] : added) text += Cat(" +", Quote(name), "=", Quote(value));
  return text;
}

Relabeler::Relabeler(Relabeling relabeling, LabelMap external)
    : relabeling_(std::move(relabeling)), external_(std::move(external)) {
  std::erase_if(external_, [this](const auto& label) {
    return relabeling_.dropped.contains(label.first) || label.second.empty();
  });
}

void Relabeler::Apply(LabelsView stored, std::vector<LabelView>& out) {
  with_external_.assign(stored.begin(), stored.end());
  for (const auto& [name, value] : external_) overrider_.Set({name, value}, with_external_);
  out.clear();
  for (const LabelView& label : with_external_) {
    if (!relabeling_.dropped.contains(label.name) && !label.value.empty()) out.push_back(label);
  }
  for (const auto& [name, value] : relabeling_.added) {
    if (LabelValue(out, name).empty()) out.push_back({name, value});
  }
  if (!relabeling_.added.empty()) std::ranges::sort(out);
}

bool Relabeler::MayJoin(LabelsView stored) const {
  const auto is_stored = [&](const auto& label) {
    return !LabelValue(stored, label.first).empty();
  };
  const auto is_there = [&](const auto& label) {
    const auto external = external_.find(label.first);
    return external == external_.end() ? LabelValue(stored, label.first) == label.second
                                       : external->second == label.second;
  };
  const auto is_dropped = [&](LabelView label) { return relabeling_.dropped.contains(label.name); };
  return std::ranges::any_of(stored, is_dropped) || std::ranges::any_of(external_, is_stored) ||
         std::ranges::any_of(relabeling_.added, is_there);
}

std::string Relabeler::Origin(LabelsView stored) const {
  std::string key;
  for (LabelView label : stored) {
    if (relabeling_.dropped.contains(label.name) &&
        std::ranges::count(storage::kDefaultReplicaLabels, label.name) > 0) {
      label.value = storage::ShardOfReplica(label.value);
    }
    if (!label.value.empty()) AppendLabelKey(label, key);
  }
  key += '|';
  for (const auto& [name, value] : external_) AppendLabelKey({name, value}, key);
  return key;
}

absl::Status JoinCheck::Visit(Relabeler& relabeler, LabelsView stored, bool remember) {
  relabeler.Apply(stored, labels_);
  std::string key;
  for (const LabelView& label : labels_) AppendLabelKey(label, key);
  const Fingerprint result = FingerprintOf(key, 0);
  const uint64_t origin = FingerprintOf(relabeler.Origin(stored), 0).low;
  const std::pair place(result.low, result.high);
  const auto known = remember ? origins_.emplace(place, origin).first : origins_.find(place);
  if (known == origins_.end() || known->second == origin) return absl::OkStatus();
  has_found_join_ = true;
  return absl::FailedPreconditionError(
      Cat("two different series would both become ", FormatLabels(labels_),
          ". Keep a label that tells them apart, add a label of another name, or give "
          "--join-series if they are the same series"));
}

}  // namespace millrace::formats
