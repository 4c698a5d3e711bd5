#include "thanos/store_answers.h"

#include <algorithm>

#include "storage/lookup.h"
#include "thanos/resorted_series.h"
#include "thanos/store_wire.h"

namespace millrace::thanos {
namespace {

class SeriesAnswer {
 public:
  SeriesAnswer(const storage::SeriesSet& list, const ExternalLabelView& labels,
               const Selector& exported, const StoreRequest& request,
               const storage::ReadContext& context, MessageWriter write)
      : labels_(labels),
        exported_(exported),
        request_(request),
        context_(context),
        order_(list, labels, context),
        iter_(list.NewIterator()),
        messages_(request.batch_size, write),
        reservation_(context.memory) {}

  absl::Status Write() {
    const bool must_count = request_.skip_chunks || request_.limit != SIZE_MAX;
    Labels last_sent;
    for (size_t sent = 0;;) {
      MR_TRY(CheckNowAndThen());
      MR_ASSIGN(const std::optional<size_t> index, order_.Next());
      if (!index) break;
      MR_TRY(iter_->Seek(*index));
      if (!labels_.Matches(exported_, iter_->labels())) continue;
      labels_.Show(iter_->labels(), shown_);
      const bool is_repeat = sent > 0 && std::is_eq(CompareLabels(last_sent.view(), shown_));
      if (!is_repeat && sent == request_.limit) break;
      if (is_repeat && request_.skip_chunks) continue;
      MR_ASSIGN(const bool found, request_.skip_chunks ? WriteLabels() : WriteChunks());
      if (found && must_count && !is_repeat) {
        last_sent.Assign(shown_);
        ++sent;
      }
    }
    return messages_.Finish();
  }

 private:
  // Each of these two returns whether the series is in the range.
  absl::StatusOr<bool> WriteLabels() {
    MR_ASSIGN(const bool present, storage::IsPresentIn(request_.range, *iter_));
    if (!present) return false;
    messages_.StartSeries(shown_);
    MR_TRY(messages_.EndSeries());
    return true;
  }

  absl::StatusOr<bool> WriteChunks() {
    MR_ASSIGN(storage::SampleBatchView samples, iter_->Next());
    if (samples.empty()) return false;
    messages_.StartSeries(shown_);
    while (!samples.empty()) {
      MR_TRY(messages_.Append(samples));
      MR_TRY(CheckNowAndThen());
      MR_ASSIGN(samples, iter_->Next());
    }
    MR_TRY(messages_.EndSeries());
    return true;
  }

  absl::Status CheckNowAndThen() {
    constexpr size_t kStepsBetweenChecks = 256;
    MR_TRY(reservation_.GrowTo(messages_.capacity()));
    return steps_++ % kStepsBetweenChecks == 0 ? context_.Check() : absl::OkStatus();
  }

  const ExternalLabelView& labels_;
  const Selector& exported_;
  const StoreRequest& request_;
  const storage::ReadContext& context_;
  ResortedSeries order_;
  const std::unique_ptr<storage::SeriesIterator> iter_;
  SeriesMessages messages_;
  MemoryReservation reservation_;
  std::vector<LabelView> shown_;
  size_t steps_ = 0;
};

// Visits each series, since the store's index knows no exported labels.
absl::StatusOr<std::vector<std::string>> LookUpShownLabels(const storage::Queryable& source,
                                                           const ExternalLabelView& labels,
                                                           const Selector& exported,
                                                           const storage::LabelLookup& lookup,
                                                           const storage::ReadContext& context) {
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> list,
            source.Select(lookup.selector, storage::WithMargin(lookup.range), context));
  std::vector<LabelView> shown;
  return storage::LookUpInList(*list, lookup, context, [&](LabelsView stored) {
    if (!labels.Matches(exported, stored)) return LabelsView();
    labels.Show(stored, shown);
    return LabelsView(shown);
  });
}

absl::StatusOr<std::vector<std::string>> NamesWithExternal(const storage::Queryable& source,
                                                           const ExternalLabelView& labels,
                                                           storage::LabelLookup lookup,
                                                           const storage::ReadContext& context) {
  // All of them, since a name past the limit may be exported to one within it.
  const size_t limit = std::exchange(lookup.limit, SIZE_MAX);
  MR_ASSIGN(std::vector<std::string> names, source.LookUpLabels(lookup, context));
  if (names.empty()) return names;
  if (std::ranges::any_of(names,
                          [&](const std::string& name) { return labels.IsExternal(name); })) {
    lookup.limit = limit;
    return LookUpShownLabels(source, labels, {}, lookup, context);
  }
  std::erase_if(names, [&](const std::string& name) { return labels.Hides(name); });
  std::vector<std::string> added;
  for (const LabelView& label : labels.added()) added.emplace_back(label.name);
  MemoryReservation reservation(context.memory);
  MR_TRY(storage::UniteTexts(names, std::move(added), limit, reservation));
  return names;
}

absl::StatusOr<std::vector<std::string>> ValuesWithExternal(const storage::Queryable& source,
                                                            const ExternalLabelView& labels,
                                                            const storage::LabelLookup& lookup,
                                                            const storage::ReadContext& context) {
  if (!labels.Hides(lookup.values_of)) return source.LookUpLabels(lookup, context);
  const std::string_view external = LabelValue(labels.added(), lookup.values_of);
  if (external.empty()) return std::vector<std::string>();
  // Any series that matches has it.
  MR_ASSIGN(std::vector<std::string> any,
            source.LookUpLabels({.selector = lookup.selector, .range = lookup.range, .limit = 1},
                                context));
  if (!any.empty()) any[0] = external;
  return any;
}

}  // namespace

ByteBuffer AnswerInfo(LabelsView external, Timestamp oldest_sample) {
  ByteBuffer label_set;
  remote::PutLabelFields(external, label_set);

  ByteBuffer database;
  PutStoreBytes(database, 1, label_set.view());
  PutStoreVarint(database, 2, oldest_sample);
  PutStoreVarint(database, 3, kMaxTime);

  ByteBuffer store;
  PutStoreVarint(store, 1, oldest_sample);
  PutStoreVarint(store, 2, kMaxTime);
  PutStoreVarint(store, 5, 1);  // It leaves out replica labels itself.
  PutStoreBytes(store, 6, database.view());

  ByteBuffer info;
  if (!external.empty()) PutStoreBytes(info, 1, label_set.view());
  PutStoreBytes(info, 2, "receive");
  PutStoreBytes(info, 3, store.view());
  return info;
}

absl::Status AnswerSeries(const storage::Queryable& source, LabelsView external,
                          const StoreRequest& request, const storage::ReadContext& context,
                          MessageWriter write) {
  const ExternalLabelView labels(external, request.replica_labels);
  const auto selector = labels.Split(request.selector);
  if (!selector) return absl::OkStatus();
  if (selector->stored.empty() && selector->exported.empty())
    return absl::InvalidArgumentError(
        "the request needs a matcher beside those of external labels");
  const TimeRange range = request.skip_chunks ? storage::WithMargin(request.range) : request.range;
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> list,
            source.Select(selector->stored, range, context));
  return SeriesAnswer(*list, labels, selector->exported, request, context, write).Write();
}

absl::StatusOr<ByteBuffer> AnswerLabels(const storage::Queryable& source, LabelsView external,
                                        const StoreRequest& request,
                                        const storage::ReadContext& context) {
  const ExternalLabelView labels(external, request.replica_labels);
  const auto selector = labels.Split(request.selector);
  ByteBuffer answer;
  if (!selector) return answer;
  const storage::LabelLookup lookup = {request.label, selector->stored, request.range,
                                       request.limit};
  const bool needs_exported = !selector->exported.empty() || labels.IsExported(request.label);
  MR_ASSIGN(const std::vector<std::string> texts,
            needs_exported ? LookUpShownLabels(source, labels, selector->exported, lookup, context)
            : request.label.empty() ? NamesWithExternal(source, labels, lookup, context)
                                    : ValuesWithExternal(source, labels, lookup, context));
  for (const std::string& text : texts) PutStoreBytes(answer, 1, text);
  return answer;
}

}  // namespace millrace::thanos
