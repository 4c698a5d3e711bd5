#include "otlp/series_table.h"

#include <algorithm>

#include <absl/strings/escaping.h>

#include "http/auth/credentials.h"
#include "otlp/names.h"
#include "promql/parser/go_text.h"
#include "storage/deltas/delta_label.h"

namespace millrace::otlp {
namespace {

constexpr std::string_view kServiceName = "service.name";
constexpr std::string_view kServiceNamespace = "service.namespace";
constexpr std::string_view kServiceInstance = "service.instance.id";
constexpr uint32_t kResourceAttributes = BytesTag(1);

bool IsIdentifying(const LabelView& attribute) {
  return attribute.name == kServiceName || attribute.name == kServiceNamespace ||
         attribute.name == kServiceInstance;
}

// Reads the name and the version of an InstrumentationScope.
absl::Status ReadScopeName(std::string_view scope, std::string_view& name,
                           std::string_view& version) {
  FieldReader fields(scope);
  while (fields.Next()) {
    if (fields.tag() == BytesTag(1)) name = fields.bytes();
    if (fields.tag() == BytesTag(2)) version = fields.bytes();
  }
  return CheckRead(fields, "InstrumentationScope");
}

// Calls `compute` unless `last` holds the result for `key`.
template <typename Last, typename Key, typename Compute>
const absl::Status& Recall(Last& last, Key key, Compute compute) {
  if (std::exchange(last.key, key) != key) last.status = compute(last.value);
  return last.status;
}

std::string_view DeltaMarkOf(const MetricHeader& metric) {
  if (!metric.is_delta()) return "";
  const bool may_fall = metric.kind == MetricKind::kSum && !metric.is_monotonic;
  return may_fall ? storage::kDeltasOfGauge : storage::kDeltasOfCounter;
}

}  // namespace

void SeriesTable::Reset(const Settings& settings) {
  settings_ = &settings;
  scopes.clear();
  metrics.clear();
  series.clear();
  texts_.Clear();
  resource_labels_.key = point_labels_.key = std::nullopt;
  scope_labels_.key = stream_.key = names_.key = std::nullopt;
}

size_t SeriesTable::capacity_bytes() const {
  return scopes.capacity() * sizeof(Scope) + metrics.capacity() * sizeof(Metric) +
         series.capacity() * sizeof(Series) + texts_.bytes();
}

absl::Status SeriesTable::AddLabel(LabelView attribute, Rank rank,
                                   std::vector<RankedLabel>& out) const {
  MR_ASSIGN(std::string name, TranslateLabelName(attribute.name, *settings_));
  if (name != attribute.name) attribute.name = texts_.Keep(std::move(name));
  out.push_back({attribute, rank});
  return absl::OkStatus();
}

void SeriesTable::AddIdentity(LabelsView resource, std::vector<RankedLabel>& out) const {
  const auto has = [&](std::string_view key) {
    return std::ranges::find(resource, key, &LabelView::name) != resource.end();
  };
  std::string_view job = LabelValue(resource, kServiceName);
  if (has(kServiceName) && has(kServiceNamespace))
    job = texts_.Keep(Cat(LabelValue(resource, kServiceNamespace), "/", job));
  if (!job.empty()) out.push_back({{"job", job}, Rank::kFixed});
  if (const std::string_view instance = LabelValue(resource, kServiceInstance); !instance.empty())
    out.push_back({{"instance", instance}, Rank::kFixed});
}

absl::Status SeriesTable::ReadResourceLabels(std::string_view resource,
                                             std::vector<RankedLabel>& out) const {
  out.clear();
  MR_TRY(ReadAttributes(resource, kResourceAttributes, texts_, attributes_));
  for (const LabelView& attribute : attributes_) {
    const bool is_listed = settings_->listed_resource_attributes.contains(attribute.name);
    if (is_listed != settings_->promote_all_resource_attributes)
      MR_TRY(AddLabel(attribute, Rank::kPromoted, out));
  }
  AddIdentity(attributes_, out);
  return absl::OkStatus();
}

absl::Status SeriesTable::ReadScopeLabels(const Scope& scope, std::vector<RankedLabel>& out) const {
  out.clear();
  if (!settings_->promote_scope_metadata) return absl::OkStatus();
  std::string_view name;
  std::string_view version;
  MR_TRY(ReadScopeName(scope.scope, name, version));
  if (name.empty()) return absl::OkStatus();
  MR_TRY(ReadAttributes(scope.scope, BytesTag(3), texts_, attributes_));
  for (const auto& [key, value] : attributes_)
    MR_TRY(AddLabel({texts_.Keep(Cat("otel_scope_", key)), value}, Rank::kFixed, out));
  out.push_back({{"otel_scope_name", name}, Rank::kFixed});
  out.push_back({{"otel_scope_version", version}, Rank::kFixed});
  out.push_back({{"otel_scope_schema_url", scope.schema_url}, Rank::kFixed});
  return absl::OkStatus();
}

// OpenTelemetry tells streams apart by their whole resource and scope. `out` is a digest of the
// parts of those that no label shows, or empty if there are none. An instance id is unique, so it
// stands for its resource.
absl::Status SeriesTable::ReadStream(const Scope& scope, std::string_view& out) const {
  constexpr size_t kDigestBytes = 8;
  ByteBuffer hidden;
  const auto put_attributes = [&](std::string_view part) {
    std::ranges::sort(attributes_);
    for (const auto& [name, value] : attributes_) {
      for (const std::string_view text : {part, name, value}) PutString(hidden, text);
    }
  };
  MR_TRY(ReadAttributes(scope.resource, kResourceAttributes, texts_, attributes_));
  if (!LabelValue(attributes_, kServiceInstance).empty()) attributes_.clear();
  std::erase_if(attributes_, [&](const LabelView& one) {
    return one.name == kServiceName || settings_->listed_resource_attributes.contains(one.name) !=
                                           settings_->promote_all_resource_attributes;
  });
  put_attributes("resource");
  std::string_view name;
  std::string_view version;
  MR_TRY(ReadScopeName(scope.scope, name, version));
  if (name.empty() || !settings_->promote_scope_metadata) {
    MR_TRY(ReadAttributes(scope.scope, BytesTag(3), texts_, attributes_));
    put_attributes("scope");
    if (!name.empty() || !version.empty()) {
      PutString(hidden, name);
      PutString(hidden, version);
    }
  }
  out = hidden.empty() ? std::string_view()
                       : texts_.Keep(absl::BytesToHexString(
                             http::Sha256(hidden.view()).substr(0, kDigestBytes)));
  return absl::OkStatus();
}

// Adds `attributes` to `ranked`, and makes one label of each name there.
absl::Status SeriesTable::Resolve(std::vector<LabelView>& attributes,
                                  std::vector<RankedLabel>& ranked,
                                  std::vector<LabelView>& out) const {
  std::ranges::sort(attributes);
  for (const LabelView& attribute : attributes)
    MR_TRY(AddLabel(attribute, Rank::kAttribute, ranked));
  std::ranges::stable_sort(
      ranked, {}, [](const RankedLabel& one) { return std::pair(one.label.name, one.rank); });
  out.clear();
  for (auto next = ranked.begin(); next != ranked.end();) {
    LabelView label = {next->label.name, ""};
    const auto is_next = [&](Rank rank) {
      return next != ranked.end() && next->rank == rank && next->label.name == label.name;
    };
    while (is_next(Rank::kPromoted)) label.value = next++->label.value;
    std::string_view first;
    std::string others;
    for (; is_next(Rank::kAttribute); ++next) {
      if (!first.empty()) others.append(";").append(next->label.value);
      if (first.empty()) first = next->label.value;
    }
    if (!first.empty()) label.value = others.empty() ? first : texts_.Keep(Cat(first, others));
    while (is_next(Rank::kFixed)) label.value = next++->label.value;
    // The store gives these their meaning, so no attribute may set them.
    const bool is_reserved = label.name == kMetricNameLabel || label.name == storage::kDeltaLabel ||
                             label.name == storage::kDeltaStreamLabel;
    if (!label.value.empty() && !is_reserved) out.push_back(label);
  }
  return absl::OkStatus();
}

absl::Status SeriesTable::ReadPointLabels(const Series& one, std::vector<LabelView>& out) const {
  const Metric& metric = metrics[one.metric];
  const Scope& scope = scopes[metric.scope];
  MR_TRY(Recall(resource_labels_, scope.resource.data(),
                [&](auto& labels) { return ReadResourceLabels(scope.resource, labels); }));
  MR_TRY(Recall(scope_labels_, metric.scope,
                [&](auto& labels) { return ReadScopeLabels(scope, labels); }));
  ranked_ = resource_labels_.value;
  ranked_.insert(ranked_.end(), scope_labels_.value.begin(), scope_labels_.value.end());
  MR_TRY(ReadAttributes(one.attributes, AttributesTag(metric.header.kind), texts_, attributes_));
  std::erase_if(attributes_, [](const LabelView& pair) { return pair.name == kMetricNameLabel; });
  return Resolve(attributes_, ranked_, out);
}

absl::Status SeriesTable::ReadTargetInfoLabels(std::string_view resource,
                                               std::vector<LabelView>& out) const {
  MR_TRY(ReadAttributes(resource, kResourceAttributes, texts_, attributes_));
  ranked_.clear();
  AddIdentity(attributes_, ranked_);
  if (!settings_->keep_identifying_resource_attributes) std::erase_if(attributes_, IsIdentifying);
  MR_TRY(Resolve(attributes_, ranked_, out));
  out.push_back({kMetricNameLabel, kTargetInfoName});
  return absl::OkStatus();
}

absl::StatusOr<bool> SeriesTable::HasTargetInfo(std::string_view resource) const {
  std::vector<LabelView> labels;
  absl::Status read = ReadAttributes(resource, kResourceAttributes, texts_, attributes_);
  if (read.ok()) {
    if (std::ranges::all_of(attributes_, IsIdentifying)) return false;
    if (!LabelValue(attributes_, kServiceName).empty()) return true;
    read = ReadTargetInfoLabels(resource, labels);
  }
  if (absl::IsInvalidArgument(read)) return read;
  return !read.ok() || !LabelValue(labels, "job").empty() ||
         !LabelValue(labels, "instance").empty();
}

absl::Status SeriesTable::ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const {
  const Series& one = series[series_number];
  const Metric& metric = metrics[one.metric];
  if (one.part == SeriesPart::kTargetInfo)
    return ReadTargetInfoLabels(scopes[metric.scope].resource, out);
  MR_TRY(Recall(names_, one.metric, [&](auto& names) {
    MR_ASSIGN(std::string family, TranslateMetricName(metric.header, *settings_));
    names = {texts_.Keep(std::move(family))};
    return absl::OkStatus();
  }));
  const absl::Status& read = Recall(point_labels_, one.attributes.data(),
                                    [&](auto& labels) { return ReadPointLabels(one, labels); });
  if (!read.ok()) return Annotate(read, Cat("metric ", Quote(metric.header.name.substr(0, 128))));
  out = point_labels_.value;

  constexpr std::string_view kSuffixes[] = {"", "_sum", "_count", "_bucket"};
  const size_t part = one.part == SeriesPart::kQuantile ? 0 : static_cast<size_t>(one.part);
  std::string_view& name = names_.value[part];
  if (name.empty()) name = texts_.Keep(Cat(names_.value[0], kSuffixes[part]));
  const auto set = [&](std::string_view label, std::string_view value) {
    auto at = std::ranges::lower_bound(out, label, {}, &LabelView::name);
    if (at == out.end() || at->name != label) at = out.insert(at, {label, ""});
    at->value = value;
  };
  set(kMetricNameLabel, name);
  if (one.part == SeriesPart::kBucket || one.part == SeriesPart::kQuantile) {
    set(one.part == SeriesPart::kBucket ? "le" : "quantile",
        texts_.Keep(promql::GoPlainFloat(FromBits(one.bound))));
  }
  if (!metric.header.is_delta()) return absl::OkStatus();
  set(storage::kDeltaLabel, DeltaMarkOf(metric.header));
  MR_TRY(Recall(stream_, metric.scope,
                [&](auto& stream) { return ReadStream(scopes[metric.scope], stream); }));
  if (!stream_.value.empty()) set(storage::kDeltaStreamLabel, stream_.value);
  return absl::OkStatus();
}

}  // namespace millrace::otlp
