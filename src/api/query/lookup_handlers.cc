// The routes that list series, labels, metadata and exemplars.

#include "api/envelope.h"
#include "api/json_object.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "base/text.h"
#include "promql/parser/go_text.h"
#include "storage/lookup.h"
#include "storage/transfer/export.h"

namespace millrace::api {
namespace {

constexpr size_t kListedBetweenChecks = 1024;

absl::Status CloseList(bool truncated, ReplyBody& out) {
  std::vector<std::string> warnings;
  if (truncated) warnings.emplace_back(kTruncationWarning);
  return out.Write("]" + SuccessClosing(warnings, {}));
}

absl::Status AnswerLabelLookup(const QueryCall& call, std::string_view values_of) {
  MR_ASSIGN(const size_t limit, ReadLimit(call.parameters));
  MR_ASSIGN(const TimeRange range, ReadRange(call.parameters));
  MR_ASSIGN(const std::vector<Selector> selectors, ReadNarrowSelectors(call.parameters));
  const storage::LabelLookup lookup = {values_of, {}, range, limit == SIZE_MAX ? limit : limit + 1};
  MR_ASSIGN(const auto texts, storage::LookUpUnion(call.source, selectors, lookup, call.context));
  MemoryReservation reservation(call.context.memory);
  MR_TRY(reservation.Grow(storage::TextsBytes(texts)));
  call.progress.NoteMemory(call.context.memory);
  call.out.Append(Cat(kSuccessOpening, "["));
  for (size_t i = 0; i < std::min(limit, texts.size()); ++i) {
    if (i > 0) call.out.Append(",");
    AppendJsonString(texts[i], call.out.buffer());
    MR_TRY(call.out.SendIfFull());
  }
  return CloseList(texts.size() > limit, call.out);
}

// Negative if absent.
absl::StatusOr<int64_t> ReadMetadataLimit(const Parameters& parameters, std::string_view name) {
  if (parameters.Get(name).empty()) return -1;
  if (const std::optional<int64_t> limit = ParseInteger(parameters.Get(name))) return *limit;
  return absl::InvalidArgumentError(Cat(name, " must be a number"));
}

JsonObject MetadataJson(const MetricMetadata& metadata) {
  return JsonObject()
      .Text("type", ApiNameOf(metadata.type))
      .Text("unit", metadata.unit)
      .Text("help", metadata.help);
}

absl::Status WriteExemplars(LabelsView labels, std::span<const Exemplar> exemplars,
                            ReplyBody& out) {
  ByteBuffer& buffer = out.buffer();
  out.Append(R"({"seriesLabels":)");
  AppendJsonLabels(labels, buffer);
  for (const Exemplar& exemplar : exemplars) {
    out.Append(&exemplar == exemplars.data() ? R"(,"exemplars":[{"labels":)" : R"(,{"labels":)");
    AppendJsonLabels(exemplar.labels.view(), buffer);
    out.Append(R"(,"value":")");
    buffer.SetEnd(WriteSampleValue(FromBits(exemplar.value), buffer.Room(kJsonNumberRoom)));
    out.Append(R"(","timestamp":)");
    buffer.SetEnd(WriteSeconds(exemplar.time, buffer.Room(kJsonNumberRoom)));
    MR_TRY(out.Write("}"));
  }
  return out.Write("]}");
}

}  // namespace

absl::Status AnswerSeries(const QueryCall& call) {
  if (call.parameters.GetAll("match[]").empty()) {
    return absl::InvalidArgumentError("no match[] parameter provided");
  }
  MR_ASSIGN(const size_t limit, ReadLimit(call.parameters));
  MR_ASSIGN(const TimeRange range, ReadRange(call.parameters));
  MR_ASSIGN(const auto selectors, InParameter("match[]", ReadNarrowSelectors(call.parameters)));
  call.out.Append(Cat(kSuccessOpening, "["));
  std::string_view separator;
  const auto write = [&](LabelsView labels) {
    if (separator.empty()) call.progress.NoteMemory(call.context.memory);
    call.out.Append(std::exchange(separator, ","));
    AppendJsonLabels(labels, call.out.buffer());
    return call.out.SendIfFull();
  };
  MR_ASSIGN(const bool truncated,
            storage::ListSeries(call.source, selectors, range, limit, call.context, write));
  return CloseList(truncated, call.out);
}

absl::Status AnswerLabelNames(const QueryCall& call) { return AnswerLabelLookup(call, ""); }

absl::Status AnswerLabelValues(const QueryCall& call) {
  std::string_view path = call.request.path;
  path.remove_suffix(std::string_view("/values").size());
  MR_ASSIGN(const std::string escaped, PercentDecode(path.substr(path.rfind('/') + 1)));
  const std::string name = UnescapeName(escaped);
  if (name.empty() || !IsValidUtf8(name)) {
    return absl::InvalidArgumentError(Cat("invalid label name: ", promql::GoQuote(name)));
  }
  return AnswerLabelLookup(call, name);
}

absl::Status AnswerMetadata(const QueryCall& call) {
  MR_ASSIGN(int64_t families_left, ReadMetadataLimit(call.parameters, "limit"));
  MR_ASSIGN(const int64_t per_family, ReadMetadataLimit(call.parameters, "limit_per_metric"));
  const std::string_view wanted = call.parameters.Get("metric");
  MR_ASSIGN(const std::vector<MetricMetadata> all, call.source.ReadMetadata(call.context));
  MemoryReservation reservation(call.context.memory);
  MR_TRY(reservation.Grow(storage::MetadataBytes(all)));
  call.progress.NoteMemory(call.context.memory);
  call.out.Append(Cat(kSuccessOpening, "{"));
  std::string_view separator;
  for (auto next = all.begin(); next != all.end() && families_left != 0;) {
    const auto first = next;
    while (next != all.end() && next->family == first->family) ++next;
    if (!wanted.empty() && first->family != wanted) continue;
    if (families_left > 0) --families_left;
    const std::span shown(first,
                          per_family > 0 && per_family < next - first ? first + per_family : next);
    MR_TRY(call.out.Write(Cat(std::exchange(separator, ","), JsonString(first->family), ":",
                              JsonList(shown, MetadataJson))));
  }
  return call.out.Write("}}");
}

absl::Status AnswerExemplars(const QueryCall& call) {
  MR_ASSIGN(const TimeRange range, ReadRange(call.parameters));
  if (range.empty()) {
    return absl::InvalidArgumentError("end timestamp must not be before start timestamp");
  }
  MR_ASSIGN(const promql::ExprPtr expr,
            promql::ParseQuery(call.parameters.Get("query"), call.options.parse));
  const std::vector<Selector> selectors = promql::FindSelectors(*expr);
  if (selectors.empty()) {
    call.out.SetNoContent();
    return absl::OkStatus();
  }
  MR_ASSIGN(const auto list, storage::SelectAny(call.source, selectors, range, call.context));
  const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
  call.out.Append(Cat(kSuccessOpening, "["));
  std::string_view separator;
  std::vector<Exemplar> exemplars;
  for (size_t series = 0; series < list->size(); ++series) {
    if (series % kListedBetweenChecks == 0) MR_TRY(call.context.Check());
    MR_TRY(iter->Seek(series));
    MR_TRY(iter->ReadExemplars(exemplars));
    if (exemplars.empty()) continue;
    call.out.Append(std::exchange(separator, ","));
    MR_TRY(WriteExemplars(iter->labels(), exemplars, call.out));
  }
  return CloseList(false, call.out);
}

}  // namespace millrace::api
