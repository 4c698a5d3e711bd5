#include "storage/dedup/dropped_labels.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "storage/dedup/series_groups.h"

namespace millrace::storage {
namespace {

class DroppedLabelsIterator final : public SeriesIterator {
 public:
  DroppedLabelsIterator(const SeriesSet& list, std::span<const size_t> order,
                        const LabelRewrite& rewrite)
      : stored_(list.NewIterator()), order_(order), rewrite_(rewrite) {}

  absl::Status Seek(size_t index) override {
    MR_TRY(stored_->Seek(order_[index]));
    RewriteLabels(stored_->labels(), rewrite_, labels_);
    return absl::OkStatus();
  }
  LabelsView labels() const override { return labels_; }
  absl::StatusOr<SampleBatchView> Next() override { return stored_->Next(); }
  absl::StatusOr<SampleTypes> ReadSampleTypes() override { return stored_->ReadSampleTypes(); }
  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    return stored_->ReadExemplars(out);
  }

 private:
  const std::unique_ptr<SeriesIterator> stored_;
  const std::span<const size_t> order_;
  const LabelRewrite& rewrite_;
  std::vector<LabelView> labels_;
};

class DroppedLabelsSet final : public SeriesSet {
 public:
  DroppedLabelsSet(std::unique_ptr<SeriesSet> stored, std::vector<size_t> order,
                   MemoryReservation reservation, LabelRewrite rewrite)
      : stored_(std::move(stored)),
        order_(std::move(order)),
        reservation_(std::move(reservation)),
        rewrite_(std::move(rewrite)) {}

  size_t size() const override { return order_.size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<DroppedLabelsIterator>(*stored_, order_, rewrite_);
  }

 private:
  const std::unique_ptr<SeriesSet> stored_;
  const std::vector<size_t> order_;
  const MemoryReservation reservation_;
  const LabelRewrite rewrite_;
};

// The one of `members` that has samples, or any if none has.
absl::StatusOr<size_t> OnlyMember(std::span<const size_t> members, SeriesIterator& iter) {
  if (members.size() == 1) return members[0];
  std::optional<size_t> found;
  std::string found_labels;
  for (const size_t member : members) {
    MR_TRY(iter.Seek(member));
    std::string labels = FormatLabels(iter.labels());
    MR_ASSIGN(const SampleTypes types, iter.ReadSampleTypes());
    if (!types.any) continue;
    if (found) {
      return absl::InvalidArgumentError(
          Cat("dropping labels would merge ", found_labels, " and ", labels,
              "; select only one of them, or drop only one value of the label (NAME=VALUE), or "
              "if they are replicas, name their label in the server's --query.replica-label"));
    }
    found = member;
    found_labels = std::move(labels);
  }
  return found.value_or(members[0]);
}

}  // namespace

absl::StatusOr<DroppedLabel> DroppedLabel::Parse(std::string_view text) {
  const std::string_view label = text.substr(0, text.find('='));
  if (label.empty() || text.size() == label.size() + 1) {
    return absl::InvalidArgumentError(Cat(Quote(text), " is not NAME or NAME=VALUE"));
  }
  if (label == kMetricNameLabel) return absl::InvalidArgumentError("a series needs its __name__");
  return DroppedLabel{std::string(label),
                      std::string(text.substr(std::min(text.size(), label.size() + 1)))};
}

absl::StatusOr<std::unique_ptr<SeriesSet>> DropLabels(std::unique_ptr<SeriesSet> list,
                                                      std::vector<DroppedLabel> dropped,
                                                      const ReadContext& context) {
  if (dropped.empty()) return list;
  LabelRewrite rewrite = [labels = std::move(dropped)](const LabelView& label) {
    const bool drops = std::ranges::any_of(labels, [&](const DroppedLabel& one) {
      return one.name == label.name && (one.value.empty() || one.value == label.value);
    });
    return drops ? std::string_view() : label.value;
  };
  MR_ASSIGN(const SeriesGroups groups, SeriesGroups::Build(*list, rewrite, context));
  MemoryReservation reservation(context.memory);
  MR_TRY(reservation.Grow(groups.size() * sizeof(size_t)));
  std::vector<size_t> order(groups.size());
  const std::unique_ptr<SeriesIterator> iter = list->NewIterator();
  for (size_t i = 0; i < groups.size(); ++i) {
    MR_ASSIGN(order[i], OnlyMember(groups[i], *iter));
  }
  return std::make_unique<DroppedLabelsSet>(std::move(list), std::move(order),
                                            std::move(reservation), std::move(rewrite));
}

}  // namespace millrace::storage
