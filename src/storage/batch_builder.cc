#include "storage/batch_builder.h"

#include "model/serialization.h"

namespace millrace::storage {

uint32_t BatchBuilder::AddSeries(LabelsView labels) {
  offsets_.push_back(packed_.size());
  PackLabels(labels, packed_);
  batch_.keys.push_back(FingerprintOf(packed_.view().substr(offsets_.back()), kPackedLabelsKey));
  return static_cast<uint32_t>(offsets_.size() - 1);
}

void BatchBuilder::Clear() {
  batch_.Clear();
  batch_.labels = this;
  packed_.clear();
  offsets_.clear();
}

absl::Status BatchBuilder::ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const {
  ByteReader in(packed_.view().substr(offsets_[series_number]));
  UnpackLabels(in, out);
  return absl::OkStatus();
}

}  // namespace millrace::storage
