#include "index/label_batch.h"

namespace millrace::index {

// Neighbours in a scrape share most labels, and comparing is cheaper than hashing.
void LabelBatch::Add(LabelsView labels) {
  size_t previous = ends_.size() > 1 ? ends_[ends_.size() - 2] : 0;
  const size_t previous_end = uses_.size();
  for (const LabelView& label : labels) {
    uint32_t place = labels_.size();
    for (; previous != previous_end; ++previous) {
      const LabelView& candidate = labels_[uses_[previous]];
      const int order = candidate.name.compare(label.name);
      if (order < 0) continue;
      if (order == 0 && candidate.value == label.value) place = uses_[previous];
      if (order == 0) ++previous;
      break;
    }
    if (place == labels_.size()) labels_.push_back(label);
    uses_.push_back(place);
  }
  ends_.push_back(uses_.size());
}

bool LabelBatch::Find(const LabelPool& pool) {
  bool has_all = true;
  for (const LabelView& label : labels_) {
    ids_.push_back(pool.FindWithoutLock(label));
    has_all &= ids_.back() != kNoSymbol;
  }
  return has_all;
}

void LabelBatch::Intern(LabelPool& pool) {
  for (size_t i = 0; i < ids_.size(); ++i) {
    if (ids_[i] == kNoSymbol) ids_[i] = pool.Intern(labels_[i]);
  }
}

}  // namespace millrace::index
