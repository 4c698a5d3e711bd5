#include <algorithm>
#include <optional>

#include <absl/hash/hash.h>

#include "block/deleted_series.h"
#include "block/postings_reader.h"
#include "block/selection.h"

namespace millrace::block {
namespace {

constexpr uint32_t kLabelsBetweenChecks = 4096;

// Tells which labels belong to a series that the lookup selects, and that deletes have left.
// Without a selector, it looks for one such series of each label in turn. With one, or after too
// many such probes, it reads all selected series once and marks their labels.
class LabelsInUse {
 public:
  LabelsInUse(const BlockReader& block, const storage::LabelLookup& lookup,
              std::span<const storage::LookupDeletion> deletions,
              const storage::ReadContext& context)
      : block_(block), lookup_(lookup), context_(context), postings_(block, context) {
    const PageTable& pages = block.directory().series;
    covers_all_ = std::ranges::all_of(
        pages, [&](const PageEntry& page) { return lookup.range.Covers(page.range); });
    probes_left_ = kProbesPerPage * pages.size();
    if (!deletions.empty()) deleted_.emplace(block, deletions, lookup.range, context);
  }

  // No label of `name` before the result is in use. It is cached, because a delete often takes all
  // of a name's values, which may be millions.
  absl::StatusOr<uint32_t> FirstCandidate(const LabelName& name) {
    if (!deleted_ || !lookup_.selector.empty()) return name.begin;
    MR_TRY(deleted_->Load());
    const uint64_t key = absl::HashOf(deleted_->gone_key(), name.begin);
    if (const auto cached = block_.FindDerived<uint32_t>(key)) return *cached;
    uint32_t label = name.begin;
    for (; label < name.end; ++label) {
      if (label % kLabelsBetweenChecks == 0) MR_TRY(context_.Check());
      MR_ASSIGN(const std::optional<uint32_t> series, FirstSeriesLeft(label));
      if (series) break;
    }
    if (label > name.begin)
      block_.CacheDerived<uint32_t>(key, std::make_shared<uint32_t>(label), sizeof(label));
    return label;
  }

  // Comes after FirstCandidate().
  absl::StatusOr<bool> Has(const LabelName& name, uint32_t label) {
    if (lookup_.selector.empty() && marks_.empty()) {
      if (covers_all_ && !deleted_) return true;
      MR_ASSIGN(const std::optional<uint32_t> series, FirstSeriesLeft(label));
      if (!series) return false;
      if (covers_all_ && !deleted_->IsInDoubt(*series)) return true;
      if (probes_left_ > 0) return Probe(name, label, *series);
    }
    if (marks_.empty()) MR_TRY(MarkSelected(name));
    return static_cast<bool>(marks_[label]);
  }

  // Valid until the next call of any method.
  absl::StatusOr<std::string_view> ValueOf(uint32_t label) {
    MR_TRY(HoldLabel(block_, label, labels_));
    return labels_.page->value(label - labels_.entry.begin);
  }

 private:
  static constexpr size_t kProbesPerPage = 4;

  // The label's first series that is not known to be gone.
  absl::StatusOr<std::optional<uint32_t>> FirstSeriesLeft(uint32_t label) {
    MR_TRY(HoldLabel(block_, label, labels_));
    const PostingsRef list = labels_.page->postings[label - labels_.entry.begin];
    std::optional<uint32_t> left;
    if (!IsGone(list.first_series)) {
      left = list.first_series;
    } else if (list.size > 0) {
      MR_TRY(postings_.ForEachRun(list, {0, block_.directory().series.back().end},
                                  [&](SeriesWindow run) {
                                    if (!left) left = deleted_->gone().FirstAbsentIn(run);
                                  }));
    }
    return left;
  }

  bool IsGone(uint32_t series) const { return deleted_ && deleted_->gone().Contains(series); }

  // For a series that matches the selector.
  absl::StatusOr<bool> Counts(uint32_t series) {
    if (IsGone(series)) return false;
    MR_TRY(HoldSeries(block_, series, series_));
    const SeriesPage::Series& entry = series_.page->series[series - series_.entry.begin];
    if (!entry.range.Overlaps(lookup_.range)) return false;
    if (!deleted_ || !deleted_->IsInDoubt(series)) return true;
    return deleted_->Survives(series, entry);
  }

  absl::StatusOr<bool> Probe(const LabelName& name, uint32_t label, uint32_t first) {
    --probes_left_;
    MR_TRY(context_.Check());
    MR_ASSIGN(const bool first_counts, Counts(first));
    if (first_counts) return true;
    MR_ASSIGN(const std::string_view value, ValueOf(label));
    MR_ASSIGN(const Matcher matcher, Matcher::Create(MatchType::kEqual, name.name, value));
    MemoryReservation reservation(context_.memory);
    MR_ASSIGN(const auto found,
              SelectSeries(block_, {&matcher, 1}, lookup_.range, context_, reservation));
    if (!deleted_) return !found.empty();
    for (const uint32_t series : found) {
      MR_ASSIGN(const bool counts, Counts(series));
      if (counts) return true;
    }
    return false;
  }

  // For a lookup of values, `name` is theirs. Labels that would add nothing may stay unmarked.
  absl::Status MarkSelected(const LabelName& name) {
    MemoryReservation reservation(context_.memory);
    MR_ASSIGN(const auto found,
              SelectSeries(block_, lookup_.selector, lookup_.range, context_, reservation));
    if (deleted_ && !found.empty()) MR_TRY(deleted_->Load());
    marks_.resize(block_.directory().label_count());
    std::vector<bool> has_name(block_.directory().names.size());
    for (const uint32_t series : found) {
      if (IsGone(series)) continue;
      if (series >= series_.entry.end) MR_TRY(context_.Check());
      MR_TRY(HoldSeries(block_, series, series_));
      const std::span<const uint32_t> labels =
          series_.page->labels_of(series - series_.entry.begin);
      if (!labels.empty() && labels.back() >= marks_.size()) return block_.Lacks("a label");
      if (deleted_ && deleted_->IsInDoubt(series)) {
        const auto adds = [&](uint32_t label) {
          if (marks_[label]) return false;
          return lookup_.values_of.empty() ? !has_name[NameOf(label)]
                                           : name.begin <= label && label < name.end;
        };
        if (std::ranges::none_of(labels, adds)) continue;
        MR_ASSIGN(const bool counts, Counts(series));
        if (!counts) continue;
        for (const uint32_t label : labels) has_name[NameOf(label)] = true;
      }
      for (const uint32_t label : labels) marks_[label] = true;
    }
    return absl::OkStatus();
  }

  size_t NameOf(uint32_t label) const {
    const std::vector<LabelName>& names = block_.directory().names;
    return std::ranges::upper_bound(names, label, {}, &LabelName::end) - names.begin();
  }

  const BlockReader& block_;
  const storage::LabelLookup& lookup_;
  const storage::ReadContext& context_;
  PostingsReader postings_;
  std::optional<DeletedSeries> deleted_;
  bool covers_all_ = false;  // The lookup's range covers every series.
  size_t probes_left_ = 0;
  std::vector<bool> marks_;
  HeldPage<LabelPage> labels_;
  HeldPage<SeriesPage> series_;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> QueryableBlock::LookUpLabels(
    const storage::LabelLookup& lookup, const storage::ReadContext& context) const {
  return LookUpMoreLabels(lookup, {}, {}, context);
}

absl::StatusOr<std::vector<std::string>> QueryableBlock::LookUpMoreLabels(
    const storage::LabelLookup& lookup, std::span<const std::string> known,
    std::span<const storage::LookupDeletion> deletions, const storage::ReadContext& context) const {
  MR_TRY(context.Check());
  MR_ASSIGN(const BlockReader block, NewReader(context));
  LabelsInUse in_use(block, lookup, deletions, context);
  MemoryReservation reservation(context.memory);
  std::vector<std::string> texts;
  size_t passed = 0;  // The known texts that sort before the current one.
  const auto is_unwanted = [&](std::string_view text) {
    while (passed < known.size() && known[passed] < text) ++passed;
    return passed + texts.size() >= lookup.limit ||
           (passed < known.size() && known[passed] == text);
  };
  const bool wants_names = lookup.values_of.empty();
  for (const LabelName& name : block.directory().names) {
    if (wants_names ? is_unwanted(name.name) : name.name != lookup.values_of) continue;
    MR_ASSIGN(uint32_t label, in_use.FirstCandidate(name));
    for (; label < name.end && passed + texts.size() < lookup.limit; ++label) {
      if (label % kLabelsBetweenChecks == 0) MR_TRY(context.Check());
      // With a selector, only the pages of the values in use are read.
      if (!wants_names && lookup.selector.empty()) {
        MR_ASSIGN(const std::string_view candidate, in_use.ValueOf(label));
        if (is_unwanted(candidate)) continue;
      }
      MR_ASSIGN(const bool used, in_use.Has(name, label));
      if (!used) continue;
      if (wants_names) {
        texts.push_back(name.name);
        break;
      }
      MR_ASSIGN(const std::string_view value, in_use.ValueOf(label));
      if (is_unwanted(value)) continue;
      // Twice the size of a string, because the vector doubles as it grows.
      MR_TRY(reservation.Grow(2 * sizeof(std::string) + value.size()));
      texts.emplace_back(value);
    }
  }
  return texts;
}

}  // namespace millrace::block
