#include <algorithm>

#include "block/selection.h"

namespace millrace::block {
namespace {

// Tells which labels belong to a series that the lookup selects. Without a selector, it checks the
// series of each label in turn. With one, or after too many such checks, it reads all selected
// series once and marks their labels.
class LabelsInUse {
 public:
  LabelsInUse(const BlockReader& block, const storage::LabelLookup& lookup,
              const storage::ReadContext& context)
      : block_(block), lookup_(lookup), context_(context) {
    const PageTable& pages = block.directory().series;
    all_ = lookup.selector.empty() && std::ranges::all_of(pages, [&](const PageEntry& page) {
             return lookup.range.Covers(page.range);
           });
    probes_left_ = lookup.selector.empty() ? kProbesPerPage * pages.size() : 0;
  }

  absl::StatusOr<bool> Has(const LabelName& name, uint32_t label) {
    if (all_) return true;
    if (probes_left_ > 0) return Probe(name, label);
    if (marks_.empty()) MR_TRY(MarkSelected());
    return static_cast<bool>(marks_[label]);
  }

  // Valid until the next call of any method.
  absl::StatusOr<std::string_view> ValueOf(uint32_t label) {
    MR_TRY(HoldLabel(block_, label, labels_));
    return labels_.page->value(label - labels_.entry.begin);
  }

 private:
  static constexpr size_t kProbesPerPage = 4;

  absl::StatusOr<bool> Probe(const LabelName& name, uint32_t label) {
    --probes_left_;
    MR_TRY(context_.Check());
    MR_ASSIGN(const std::string_view value, ValueOf(label));
    const uint32_t first = labels_.page->postings[label - labels_.entry.begin].first_series;
    MR_TRY(HoldSeries(block_, first, series_));
    if (series_.page->series[first - series_.entry.begin].range.Overlaps(lookup_.range))
      return true;
    MR_ASSIGN(const Matcher matcher, Matcher::Create(MatchType::kEqual, name.name, value));
    MemoryReservation reservation(context_.memory);
    MR_ASSIGN(const auto found,
              SelectSeries(block_, {&matcher, 1}, lookup_.range, context_, reservation));
    return !found.empty();
  }

  absl::Status MarkSelected() {
    MemoryReservation reservation(context_.memory);
    MR_ASSIGN(const auto found,
              SelectSeries(block_, lookup_.selector, lookup_.range, context_, reservation));
    marks_.resize(block_.directory().label_count());
    for (const uint32_t series : found) {
      if (series >= series_.entry.end) MR_TRY(context_.Check());
      MR_TRY(HoldSeries(block_, series, series_));
      for (const uint32_t label : series_.page->labels_of(series - series_.entry.begin)) {
        if (label >= marks_.size()) return block_.Lacks("a label");
        marks_[label] = true;
      }
    }
    return absl::OkStatus();
  }

  const BlockReader& block_;
  const storage::LabelLookup& lookup_;
  const storage::ReadContext& context_;
  bool all_ = false;
  size_t probes_left_ = 0;
  std::vector<bool> marks_;
  HeldPage<LabelPage> labels_;
  HeldPage<SeriesPage> series_;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> QueryableBlock::LookUpLabels(
    const storage::LabelLookup& lookup, const storage::ReadContext& context) const {
  constexpr uint32_t kLabelsBetweenChecks = 4096;
  MR_TRY(context.Check());
  MR_ASSIGN(const BlockReader block, NewReader());
  LabelsInUse in_use(block, lookup, context);
  MemoryReservation reservation(context.memory);
  std::vector<std::string> texts;
  for (const LabelName& name : block.directory().names) {
    if (!lookup.values_of.empty() && name.name != lookup.values_of) continue;
    for (uint32_t label = name.begin; label < name.end && texts.size() < lookup.limit; ++label) {
      if (label % kLabelsBetweenChecks == 0) MR_TRY(context.Check());
      MR_ASSIGN(const bool used, in_use.Has(name, label));
      if (!used) continue;
      if (lookup.values_of.empty()) {
        texts.push_back(name.name);
        break;
      }
      MR_ASSIGN(const std::string_view value, in_use.ValueOf(label));
      // Twice the size of a string, because the vector doubles as it grows.
      MR_TRY(reservation.Grow(2 * sizeof(std::string) + value.size()));
      texts.emplace_back(value);
    }
  }
  return texts;
}

}  // namespace millrace::block
